-- Learns y = 2x + 1. It runs on Torch7 and on mini-torch alike.
require 'nn'

local on_gpu = ... == '-gpu'
if on_gpu then require 'cunn' end

local function tensor(x)
   return on_gpu and torch.Tensor{x}:cuda() or torch.Tensor{x}
end

local net = nn.Linear(1, 1)
net.weight:fill(0)
net.bias:fill(0)
if on_gpu then net:cuda() end

for epoch = 1, 3 do
   local loss = 0
   for x = -2, 2 do
      local input = tensor(x)
      local miss = net:forward(input):double()[1] - (2 * x + 1)
      net:zeroGradParameters()
      net:backward(input, tensor(miss))
      net:updateParameters(0.125)
      loss = loss + miss * miss
   end
   print(('epoch %d: loss %.3f'):format(epoch, loss))
end
