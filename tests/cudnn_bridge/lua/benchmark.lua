-- Times a layer's three passes through the bridge and straight through the real cuDNN.
-- Both get the same algorithms and arrays, and take turns.

local convolution = require 'convolution'
local cudnn = require 'bindings'
local direct_rnn = require 'direct_rnn'
local ffi = require 'ffi'
local gpu = require 'gpu'
local rnn = require 'rnn'

ffi.cdef [[
typedef struct { long seconds, nanoseconds; } Time;
int clock_gettime(int clock, Time *);
]]

local MONOTONIC, ROUNDS, ROUND_SECONDS = 1, 201, 0.005
local CONVOLUTIONS = {
   {input = {1, 4, 8, 8}, filters = 4, side = 3, step = 1},
   {input = {32, 3, 224, 224}, filters = 64, side = 7, step = 2},
   {input = {32, 64, 56, 56}, filters = 64, side = 3, step = 1},
   {input = {32, 512, 7, 7}, filters = 512, side = 3, step = 1},
}
local LSTMS = {
   {steps = 1, batch = 1, hidden = 16, layers = 1},
   {steps = 50, batch = 50, hidden = 128, layers = 2},
   {steps = 35, batch = 20, hidden = 650, layers = 2},
}

local bridge = {library = cudnn.library, handle = cudnn.handle}
local direct, place = {library = ffi.load(os.getenv('CUDNN_LIBRARY'))}, ffi.new('Handle[1]')
assert(direct.library.cudnnCreate(place) == 0)
direct.handle = place[0]

-- Or the traces compiled for one library would be a detour for the other.
jit.off(cudnn.call)

local function through(way, action, ...)
   cudnn.library, cudnn.handle = way.library, way.handle
   local result = action(...)
   cudnn.library, cudnn.handle = bridge.library, bridge.handle
   return result
end

local function now()
   local time = ffi.new('Time')
   gpu.synchronize()
   ffi.C.clock_gettime(MONOTONIC, time)
   return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local function seconds_each(passes, times)
   local start = now()
   for _ = 1, times do
      for _, pass in ipairs(passes) do pass() end
   end
   return (now() - start) / times
end

local function median(values)
   table.sort(values)
   return values[math.ceil(#values / 2)]
end

local function report(title, passes)
   local function time(way, times) return through(way, seconds_each, passes[way], times) end
   time(bridge, 5)
   time(direct, 5)
   local repeats = math.ceil(ROUND_SECONDS / time(direct, 5))

   -- The machine's speed drifts, so each round is compared with its own other half.
   local times, ratios = {[bridge] = {}, [direct] = {}}, {}
   for round = 1, ROUNDS do
      for _, way in ipairs(round % 2 == 0 and {bridge, direct} or {direct, bridge}) do
         times[way][round] = time(way, repeats)
      end
      ratios[round] = times[bridge][round] / times[direct][round]
   end
   print(('%-37s %11.1f %12.1f %6.3f'):format(
      title, median(times[direct]) * 1e6, median(times[bridge]) * 1e6, median(ratios)))
end

local COLUMNS = '%-13s %-12s %-10s'
print(COLUMNS:format('input', 'layer', 'choice') .. ' direct (us)  bridge (us)  ratio')

for _, layer in ipairs(CONVOLUTIONS) do
   local side, step, pad = layer.side, layer.step, (layer.side - 1) / 2
   local filters = ('%d %dx%d/%d'):format(layer.filters, side, side, step)
   for _, how in ipairs{'default', 'benchmark'} do
      local net = convolution{input = layer.input, filters = layer.filters, kernel = {side, side},
                              stride = {step, step}, pad = {pad, pad}, groups = 1, type = 'FLOAT',
                              arithmetic = 'FLOAT', how = how}
      local passes = {net.pass('Forward', net.x, net.w, net.y, 1, 0),
                      net.pass('BackwardData', net.w, net.dy, net.dx, 1, 0),
                      net.pass('BackwardFilter', net.x, net.dy, net.dw, 1, 1)}
      report(COLUMNS:format(table.concat(layer.input, 'x'), filters, how),
             {[bridge] = passes, [direct] = passes})
   end
end

for _, size in ipairs(LSTMS) do
   local layer = {cell = 'LSTM', directions = 1, layers = size.layers, inputs = size.hidden,
                  hidden = size.hidden, batches = {}, dropout = 0, type = 'FLOAT'}
   for t = 1, size.steps do layer.batches[t] = size.batch end
   local net, input = rnn(layer), table.concat({size.steps, size.batch, size.hidden}, 'x')
   report(COLUMNS:format(input, ('LSTM %dx%d'):format(size.layers, size.hidden), ''),
          {[bridge] = {net.train, net.backward_data, net.backward_weights},
           [direct] = {through(direct, direct_rnn, layer, net)}})
end
