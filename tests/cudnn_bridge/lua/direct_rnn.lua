-- A step of training in today's calls, with descriptors that are made once. The benchmark holds the
-- bridge against it. It asks for sizes as often as the rock does.

local cudnn = require 'bindings'
local ffi = require 'ffi'

ffi.cdef [[
int cudnnSetRNNDescriptor_v8(Descriptor, int algorithm, int cell, int bias, int direction,
   int input_mode, Type, Type, int math, int inputs, int hidden, int projected, int layers,
   Descriptor dropout, unsigned flags);
int cudnnCreateRNNDataDescriptor(Descriptor *);
int cudnnSetRNNDataDescriptor(Descriptor, Type, int layout, int steps, int batch, int width,
   const int *lengths, void *padding);
int cudnnGetRNNTempSpaceSizes(Handle, Descriptor, int mode, Descriptor, size_t *, size_t *);
int cudnnRNNForward(Handle, Descriptor, int mode, In, Descriptor, In, Descriptor, Out, Descriptor,
   In, Out, Descriptor, In, Out, size_t, In, size_t, Out, size_t, Out);
int cudnnRNNBackwardData_v8(Handle, Descriptor, In, Descriptor, In, In, Descriptor, Out, Descriptor,
   In, In, Out, Descriptor, In, In, Out, size_t, In, size_t, Out, size_t, Out);
int cudnnRNNBackwardWeights_v8(Handle, Descriptor, int add, In, Descriptor, In, Descriptor, In,
   Descriptor, In, size_t, Out, size_t, Out, size_t, Out);
]]

local STANDARD, LSTM, DOUBLE_BIAS, PACKED, TRAINING, ADD = 0, 2, 2, 1, 1, 0
local MATH = os.getenv('CUDNN_BRIDGE_TF32') == '1' and 0 or 3

local function create(kind)
   local place = ffi.new('Descriptor[1]')
   cudnn.call('cudnnCreate' .. kind .. 'Descriptor', place)
   return place[0]
end

--- For a one-way LSTM on sequences of one length, with the arrays of `net`.
return function(layer, net)
   local rnn, x, y, state = create('RNN'), create('RNNData'), create('RNNData'), net.state
   local T, batch = #layer.batches, layer.batches[1]
   cudnn.call('cudnnSetRNNDescriptor_v8', rnn, STANDARD, LSTM, DOUBLE_BIAS, 0, 0, 'FLOAT', 'FLOAT',
              MATH, layer.inputs, layer.hidden, layer.hidden, layer.layers, net.dropout, 0)
   for descriptor, width in pairs{[x] = layer.inputs, [y] = layer.hidden} do
      cudnn.call('cudnnSetRNNDataDescriptor', descriptor, 'FLOAT', PACKED, T, batch, width,
                 ffi.new('int[?]', batch, T), nil)
   end

   local bytes, reserve_bytes = ffi.new('size_t[1]'), ffi.new('size_t[1]')
   local weight_bytes, workspace = 4 * net.w.count, net.workspace.data
   local function ask()
      cudnn.run('cudnnGetRNNTempSpaceSizes', rnn, TRAINING, x, bytes, reserve_bytes)
   end
   return function()
      ask()
      ask()
      cudnn.run('cudnnRNNForward', rnn, TRAINING, nil, x, net.x.data, y, net.y.data, state, nil,
                net.hy.data, state, nil, net.cy.data, weight_bytes, net.w.data, bytes[0], workspace,
                reserve_bytes[0], net.reserve)
      ask()
      cudnn.run('cudnnRNNBackwardData_v8', rnn, nil, y, net.y.data, net.dy.data, x, net.dx.data,
                state, nil, nil, net.dhx.data, state, nil, nil, net.dcx.data, weight_bytes,
                net.w.data, bytes[0], workspace, reserve_bytes[0],
                net.reserve)
      ask()
      cudnn.run('cudnnRNNBackwardWeights_v8', rnn, ADD, nil, x, net.x.data, state, nil, y,
                net.y.data, weight_bytes, net.dw.data, bytes[0], workspace, reserve_bytes[0],
                net.reserve)
   end
end
