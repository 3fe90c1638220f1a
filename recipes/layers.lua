-- For checks that compare a layer on the GPU with the same layer on the CPU.

require 'cunn'
torch.manualSeed(1)

local function random(...)
   return torch.DoubleTensor(...):uniform(-1, 1)
end

local function layer(name, ...)
   return (nn[name] or skip('this nn has no ' .. name))(...)
end

local function doubles()
   local found, THNN = pcall(require, 'nn.THNN')
   local name = 'torch.CudaDoubleTensor'
   return found and THNN.kernels and THNN.kernels[name] and name
      or skip('this cunn has no layers on doubles')
end

-- Compares the output and every gradient.
local function agrees(cpu, input, gpu_type)
   gpu_type = gpu_type or 'torch.CudaTensor'
   cpu:zeroGradParameters()
   local gpu, gpu_input = cpu:clone(), input:type(gpu_type)
   gpu:type(gpu_type)
   local output = cpu:forward(input)
   close(gpu:forward(gpu_input):double(), output, 'the output')

   local gradient = output:clone():uniform(-1, 1)
   local want = cpu:backward(input, gradient)
   local got = gpu:backward(gpu_input, gradient:type(gpu_type))
   if want and want:dim() > 0 then close(got:double(), want, 'the gradient of the input') end
   for _, name in ipairs{'gradWeight', 'gradBias'} do
      if cpu[name] then close(gpu[name]:double(), cpu[name], name) end
   end
end
