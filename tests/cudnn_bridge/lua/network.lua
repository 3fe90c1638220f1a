-- Runs 20 convolutions, 20 activations and an LSTM once, and keeps them until the state closes.

local convolution = require 'convolution'
local cudnn = require 'bindings'

local one, zero = cudnn.scalar(1), cudnn.scalar(0)
for _ = 1, 20 do
   local net = convolution{
      input = {2, 4, 8, 8}, filters = 4, kernel = {3, 3}, stride = {1, 1}, pad = {1, 1},
      groups = 1, type = 'FLOAT', arithmetic = 'FLOAT', how = 'default',
   }
   net.pass('Forward', net.x, net.w, net.y, 1, 0)()
   local relu, y = cudnn.describe('Activation', 'RELU', 'PROPAGATE_NAN', 0), net.y
   cudnn.run('cudnnActivationForward', relu, one, y.descriptor, y.data, zero, y.descriptor, y.data)
end
require('rnn'){cell = 'LSTM', directions = 1, layers = 2, inputs = 4, hidden = 4, batches = {2, 2},
               dropout = 0.5, type = 'FLOAT'}.train()
require('gpu').synchronize()
io.write('not flushed')
