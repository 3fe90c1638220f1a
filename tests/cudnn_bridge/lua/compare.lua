-- Runs a layer forward and backward through the bridge, in the cudnn rock's order of calls.
-- For each result it prints the largest difference from the CPU's, relative to the largest value.

local convolution = require 'convolution'
local cpu = require 'cpu'
local cpu_rnn = require 'cpu_rnn'
local cudnn = require 'bindings'
local gpu = require 'gpu'
local rnn = require 'rnn'

local ints, run = cudnn.ints, cudnn.run
local ONE, ZERO = cudnn.scalar(1), cudnn.scalar(0)

local function report(name, array, want)
   local got, worst, largest = array.read(), 0, 0
   assert(#got == #want, name .. ' has the wrong size')
   for i = 0, #want do
      assert(got[i] == got[i], name .. ' holds NaN')
      worst = math.max(worst, math.abs(got[i] - want[i]))
      largest = math.max(largest, math.abs(want[i]))
   end
   print(name, worst / largest)
end

local function report_both(y, dx, want_y, want_dx)
   report('output', y, want_y)
   report('gradInput', dx, want_dx)
end

--- An array, one for its gradient, and their descriptor.
local function pair(shape, type)
   local array = gpu.random(shape, type or 'FLOAT')
   return array, gpu.random(shape, array.type), cudnn.tensor(array)
end

local compare = {}

function compare.convolution(layer)
   local net, scale, one = convolution(layer), 0.5, cudnn.scalar(1, layer.type)
   local dw, db = net.dw.read(), net.db.read()
   local y, dx = cpu.convolution(layer, net.x.shape, net.y.shape, net.x.read(), net.w.read(),
                                 net.b.read(), net.dy.read(), dw, db, scale)

   net.pass('Forward', net.x, net.w, net.y, 1, 0)()
   run('cudnnAddTensor', one, net.b.descriptor, net.b.data, one, net.all_of_y, net.y.data)
   net.pass('BackwardData', net.w, net.dy, net.dx, 1, 0)()
   local accumulate = net.pass('BackwardFilter', net.x, net.dy, net.dw, scale, 1)
   run('cudnnConvolutionBackwardBias', cudnn.scalar(scale, layer.type), net.all_of_y, net.dy.data,
       one, net.b.descriptor, net.db.data)
   accumulate()

   report_both(net.y, net.dx, y, dx)
   report('gradWeight', net.dw, dw)
   report('gradBias', net.db, db)
end

function compare.pooling(layer)
   local pooling = cudnn.describe('Pooling', layer.mode, 'PROPAGATE_NAN', #layer.kernel,
                                  ints(layer.kernel), ints(layer.pad), ints(layer.stride))
   -- cuDNN has no ceil mode. The rock gets one by describing a larger output.
   local shape, round = {unpack(layer.input)}, math[layer.round]
   for i, kernel in ipairs(layer.kernel) do
      shape[i + 2] = round((shape[i + 2] + 2 * layer.pad[i] - kernel) / layer.stride[i]) + 1
   end
   local x, dx, input = pair(layer.input)
   local y, dy, output = pair(shape)
   run('cudnnPoolingForward', pooling, ONE, input, x.data, ZERO, output, y.data)
   run('cudnnPoolingBackward', pooling, ONE, output, y.data, output, dy.data, input, x.data,
       ZERO, input, dx.data)
   report_both(y, dx, cpu.pooling(layer, x.shape, shape, x.read(), dy.read()))
end

function compare.activation(layer)
   local activation = cudnn.describe('Activation', layer.mode, 'PROPAGATE_NAN', layer.ceiling)
   local x, dx, flat = pair(layer.input, layer.type)
   local y, dy = pair(layer.input, layer.type)
   local one, zero = cudnn.scalar(1, layer.type), cudnn.scalar(0, layer.type)
   local want_y, want_dx = cpu.activation(layer.mode, layer.ceiling, x.read(), dy.read())
   if layer.in_place then y, dx = x, dy end
   run('cudnnActivationForward', activation, one, flat, x.data, zero, flat, y.data)
   run('cudnnActivationBackward', activation, one, flat, y.data, flat, dy.data, flat, x.data,
       zero, flat, dx.data)
   report_both(y, dx, want_y, want_dx)
end

function compare.softmax(layer)
   local x, dx, input = pair(layer.input)
   local y, dy, output = pair(layer.input)
   run('cudnnSoftmaxForward', layer.algorithm, layer.mode, ONE, input, x.data, ZERO, output, y.data)
   run('cudnnSoftmaxBackward', layer.algorithm, layer.mode, ONE, output, y.data, output, dy.data,
       ZERO, input, dx.data)
   report_both(y, dx, cpu.softmax(layer.algorithm == 'LOG', layer.input, x.read(), dy.read()))
end

function compare.lrn(layer)
   local lrn = cudnn.describe('LRN', layer.size, layer.alpha, layer.beta, layer.k)
   local x, dx, maps = pair(layer.input)
   local y, dy = pair(layer.input)
   run('cudnnLRNCrossChannelForward', lrn, 'ACROSS_CHANNELS', ONE, maps, x.data, ZERO, maps, y.data)
   run('cudnnLRNCrossChannelBackward', lrn, 'ACROSS_CHANNELS', ONE, maps, y.data, maps, dy.data,
       maps, x.data, ZERO, maps, dx.data)
   report_both(y, dx, cpu.lrn(layer, x.read(), dy.read()))
end

function compare.batch_normalisation(layer)
   local momentum, epsilon, shape = 0.1, 1e-5, {}
   for i, size in ipairs(layer.input) do shape[i] = i == 2 and size or 1 end
   local x, dx, input = pair(layer.input)
   local y, dy, output = pair(layer.input)
   local w, dw, channels = pair(shape)
   local b, db = pair(shape)
   local mean, saved_mean = pair(shape)
   local variance, saved_scale = pair(shape)
   variance.fill(function() return 0.5 + math.random() end)
   local want = {dw = dw.read(), db = db.read(), mean = mean.read(), variance = variance.read()}

   run('cudnnBatchNormalizationForwardTraining', layer.mode, ONE, ZERO, input, x.data,
       output, y.data, channels, w.data, b.data, momentum, mean.data, variance.data, epsilon,
       saved_mean.data, saved_scale.data)
   run('cudnnBatchNormalizationBackward', layer.mode, ONE, ZERO, ONE, ONE, input, x.data,
       input, dy.data, input, dx.data, channels, w.data, dw.data, db.data, epsilon,
       saved_mean.data, saved_scale.data)
   report_both(y, dx, cpu.batch_normalisation(x.shape, x.read(), w.read(), b.read(), dy.read(),
                                              want, momentum, epsilon))
   report('gradWeight', dw, want.dw)
   report('gradBias', db, want.db)
   report('running_mean', mean, want.mean)
   report('running_var', variance, want.variance)

   run('cudnnBatchNormalizationForwardInference', layer.mode, ONE, ZERO, input, x.data,
       output, y.data, channels, w.data, b.data, mean.data, variance.data, epsilon)
   report('evaluated', y,
          (cpu.normalise(x.shape, x.read(), w.read(), b.read(), want.mean, want.variance, epsilon)))
end

function compare.rnn(layer)
   local net, given = rnn(layer), {}
   local places, count = cpu_rnn.layout(layer)
   assert(net.w.count == count, 'the number of weights is not that of cuDNN 5')
   for part, levels in pairs(places) do
      for level, gates in pairs(levels) do
         for gate, want in pairs(gates) do
            local start, size = net.place(part, level, gate)
            assert(start == want.start and size == want.count, 'a ' .. part .. ' is misplaced')
         end
      end
   end

   for _, name in ipairs{'x', 'w', 'dy', 'hx', 'cx', 'dhy', 'dcy'} do
      given[name] = net[name] and net[name].read()
   end
   local want, dw = cpu_rnn.run(layer, given), net.dw.read()
   for i = 0, #dw do dw[i] = dw[i] + want.dw[i] end

   -- Other layers use the workspace between this one's passes.
   for _, pass in ipairs{net.train, net.backward_data, net.backward_weights} do
      net.workspace.fill(function() return 0 / 0 end)
      pass()
   end
   report_both(net.y, net.dx, want.y, want.dx)
   report('gradWeight', net.dw, dw)
   report('hiddenOutput', net.hy, want.hy)
   report('gradHiddenInput', net.dhx, want.dhx)
   if layer.cell == 'LSTM' then
      report('cellOutput', net.cy, want.cy)
      report('gradCellInput', net.dcx, want.dcx)
   end

   net.y.fill(math.random)
   net.evaluate()
   report('evaluated', net.y, want.y)
end

return compare
