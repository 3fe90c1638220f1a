-- A convolution layer on random arrays, set up as the cudnn rock does it.

local cpu = require 'cpu'
local cudnn = require 'bindings'
local gpu = require 'gpu'

local function per_channel(count, rank)
   local shape = {1, count}
   for i = 3, rank do shape[i] = 1 end
   return shape
end

--- `layer` has input, filters, kernel, stride, pad, groups, type, arithmetic, skip and how. From
--- version 6 on it may have a dilation, and from 7 on a math type.
return function(layer)
   local rank, type, ints, net = #layer.input, layer.type, cudnn.ints, {}

   -- Before version 7, the rock describes one group and moves the pointers on.
   local groups = cudnn.major < 7 and layer.groups or 1
   local function maps(shape)
      local array = gpu.random(shape, type)
      array.descriptor = cudnn.tensor(array, groups)
      array.group_step = cpu.volume(shape, 2) / groups
      return array
   end

   local function weights()
      local shape = {layer.filters, layer.input[2] / layer.groups, unpack(layer.kernel)}
      local array = gpu.random(shape, type, layer.skip)
      local one_group = ints{layer.filters / groups, unpack(shape, 2)}
      array.descriptor = cudnn.describe('Filter', type, 'NCHW', rank, one_group)
      array.group_step = array.count / groups
      return array
   end

   net.b = gpu.random(per_channel(layer.filters, rank), type, layer.skip)
   net.db = gpu.random(net.b.shape, type, layer.skip)
   net.b.descriptor = cudnn.tensor(net.b)
   net.w, net.dw, net.x, net.dx = weights(), weights(), maps(layer.input), maps(layer.input)
   net.descriptor = cudnn.describe('Convolution', rank - 2, ints(layer.pad), ints(layer.stride),
                                   ints(layer.dilation or {1, 1, 1}), 'CROSS_CORRELATION',
                                   layer.arithmetic)
   if cudnn.major == 7 then
      cudnn.call('cudnnSetConvolutionMathType', net.descriptor, layer.math or 0)
      cudnn.call('cudnnSetConvolutionGroupCount', net.descriptor, layer.groups)
   end

   local sizes, shape = ints(layer.input), {}
   cudnn.call('cudnnGetConvolutionNdForwardOutputDim', net.descriptor, net.x.descriptor,
              net.w.descriptor, rank, sizes)
   for i = 1, rank do shape[i] = sizes[i - 1] * (i == 2 and groups or 1) end
   net.y, net.dy = maps(shape), maps(shape)
   net.all_of_y = cudnn.tensor(net.y)

   --- Chooses an algorithm, and gives a function that does c = alpha * pass(a, b) + beta * c.
   function net.pass(pass, a, b, c, alpha, beta)
      local limit = 4 * layer.input[2] * cpu.volume(layer.kernel)
      local algorithm, size = cudnn.choose(layer.how, pass, limit, a, b, net.descriptor, c)
      local name, workspace = 'cudnnConvolution' .. pass, gpu.allocate(size)
      alpha, beta = cudnn.scalar(alpha, type), cudnn.scalar(beta, type)
      return function()
         for g = 0, groups - 1 do
            cudnn.run(name, alpha, a.descriptor, a.data + g * a.group_step,
                      b.descriptor, b.data + g * b.group_step, net.descriptor, algorithm,
                      workspace, size, beta, c.descriptor, c.data + g * c.group_step)
         end
      end
   end

   return net
end
