-- A recurrent layer on random arrays, set up and run as the cudnn rock does it.

local cudnn = require 'bindings'
local ffi = require 'ffi'
local gpu = require 'gpu'

local CELLS, STANDARD, PERSISTENT, SEED = {RELU = 0, TANH = 1, LSTM = 2, GRU = 3}, 0, 1, 0x01234567

local bytes = ffi.new('size_t[1]')

local function steps(batches, width, type)
   local descriptors = ffi.new('Descriptor[?]', #batches)
   for t, batch in ipairs(batches) do
      descriptors[t - 1] = cudnn.tensor{shape = {batch, width, 1}, type = type}
   end
   return descriptors
end

local function data(array) return array and array.data end

--- `layer` has cell, directions, layers, inputs, hidden, batches, states, dropout, type and skip.
return function(layer)
   local type, batches, net = layer.type, layer.batches, {}
   local rnn, dropout = cudnn.create('RNN'), cudnn.create('Dropout')
   function net.set_dropout(share)
      cudnn.run('cudnnDropoutGetStatesSize', bytes)
      cudnn.call('cudnnSetDropoutDescriptor', dropout, cudnn.handle, share, gpu.allocate(bytes[0]),
                 bytes[0], SEED)
   end
   net.set_dropout(layer.dropout)

   --- Gives the number of weights.
   local function reset(cell, directions, algorithm)
      if cudnn.major == 5 then
         cudnn.call('cudnnSetRNNDescriptor', rnn, layer.hidden, layer.layers, dropout, 0,
                    directions - 1, CELLS[cell], type)
      else
         cudnn.run('cudnnSetRNNDescriptor_v6', rnn, layer.hidden, layer.layers, dropout, 0,
                   directions - 1, CELLS[cell], algorithm, type)
      end
      cudnn.run('cudnnGetRNNParamsSize', rnn, steps({1}, layer.inputs, type)[0], bytes, type)
      return tonumber(bytes[0]) / gpu.width(type)
   end
   -- Every kind of layer starts as the parent class does.
   reset('RELU', 1, STANDARD)
   local count = reset(layer.cell, layer.directions, PERSISTENT)

   local rows, outputs = 0, layer.hidden * layer.directions
   for _, batch in ipairs(batches) do rows = rows + batch end
   local state = {layer.layers * layer.directions, batches[1], layer.hidden}
   local function random(shape, ...)
      for _, name in ipairs{...} do net[name] = gpu.random(shape, type, layer.skip) end
   end
   random({rows, layer.inputs}, 'x', 'dx')
   random({rows, outputs}, 'y', 'dy')
   random({count}, 'w', 'dw')
   random(state, 'hy', 'cy', 'dhx', 'dcx')
   if layer.states then random(state, 'hx', 'cx', 'dhy', 'dcy') end
   net.w.fill(function() return (2 * math.random() - 1) / math.sqrt(layer.hidden) end)

   local T, x, y = #batches, steps(batches, layer.inputs, type), steps(batches, outputs, type)
   local hx, hy, cx, cy = cudnn.tensor(net.hy), cudnn.tensor(net.hy), cudnn.tensor(net.cy),
                          cudnn.tensor(net.cy)
   local w = cudnn.describe('Filter', type, 'NCHW', 3, cudnn.ints{count, 1, 1})
   local function size(name)
      cudnn.run(name, rnn, T, x, bytes)
      return tonumber(bytes[0])
   end
   local function workspace_bytes() return size('cudnnGetRNNWorkspaceSize') end
   local function reserve_bytes() return size('cudnnGetRNNTrainingReserveSize') end
   net.dropout, net.state = dropout, hx
   net.workspace = gpu.random({math.ceil(workspace_bytes() / 4)}, 'FLOAT')
   net.reserve, net.reserve_bytes = gpu.allocate(reserve_bytes()), reserve_bytes()
   local workspace = net.workspace.data

   local function forward(name, ...)
      cudnn.run(name, rnn, T, x, net.x.data, hx, data(net.hx), cx, data(net.cx), w, net.w.data,
                y, net.y.data, hy, net.hy.data, cy, net.cy.data, workspace, ...)
   end

   function net.evaluate() forward('cudnnRNNForwardInference', workspace_bytes()) end

   function net.train()
      forward('cudnnRNNForwardTraining', workspace_bytes(), net.reserve, reserve_bytes())
   end

   function net.backward_data()
      cudnn.run('cudnnRNNBackwardData', rnn, T, y, net.y.data, y, net.dy.data, hy, data(net.dhy),
                cy, data(net.dcy), w, net.w.data, hx, data(net.hx), cx, data(net.cx),
                x, net.dx.data, hx, net.dhx.data, cx, net.dcx.data, workspace, workspace_bytes(),
                net.reserve, net.reserve_bytes)
   end

   function net.backward_weights()
      cudnn.run('cudnnRNNBackwardWeights', rnn, T, x, net.x.data, hx, data(net.hx), y, net.y.data,
                workspace, workspace_bytes(), w, net.dw.data, net.reserve, net.reserve_bytes)
   end

   --- Where a 'Matrix' or a 'Bias' starts among the weights, and how many it has.
   function net.place(part, level, gate)
      local filter, address = cudnn.create('Filter'), ffi.new('void *[1]')
      cudnn.run('cudnnGetRNNLinLayer' .. part .. 'Params', rnn, level, x[0], w, net.w.data, gate,
                filter, address)
      local shape, ignored = cudnn.ints{1, 1, 1}, ffi.new('int[1]')
      cudnn.call('cudnnGetFilterNdDescriptor', filter, 3, ignored, ignored, ignored, shape)
      local start = ffi.cast(ffi.typeof(net.w.data), address[0]) - net.w.data
      return start, shape[0] * shape[1] * shape[2]
   end

   return net
end
