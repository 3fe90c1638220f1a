-- Each test compares a layer's gradients with differences. The table of tests stays private.
local tests, tester = {}, nil

local function checkGradients(layer, input)
   local direction = layer:forward(input):clone():uniform(-1, 1)
   local function loss() return layer:forward(input):clone():cmul(direction):sum() end
   layer:zeroGradParameters()
   local gradients = {[input] = layer:backward(input, direction)}
   for i, value in ipairs((layer:parameters())) do gradients[value] = select(2, layer:parameters())[i] end
   for value, gradient in pairs(gradients) do
      local flat, slopes = value:view(value:nElement()), torch.Tensor(value:nElement())
      for i = 1, flat:size(1) do
         local before = loss()
         flat[i] = flat[i] + 1e-7
         slopes[i] = (loss() - before) / 1e-7
         flat[i] = flat[i] - 1e-7
      end
      tester:assertTensorEq(gradient, slopes, 1e-4, 'gradient')
   end
end

function tests.Linear() checkGradients(nn.Linear(3, 2), torch.rand(4, 3)) end

function tests.SpatialConvolution()
   checkGradients(nn.SpatialConvolution(2, 3, 3, 3, 1, 1, 1, 1), torch.rand(2, 2, 4, 3))
end

function tests.SpatialBatchNormalization()
   checkGradients(nn.SpatialBatchNormalization(2), torch.rand(3, 2, 2, 2))
end

function tests.SpatialAveragePooling()
   checkGradients(nn.SpatialAveragePooling(2, 2, 2, 2), torch.rand(2, 2, 4, 2))
end

function nn.test(patterns)
   torch.manualSeed(1)
   tester = torch.Tester()
   tester:add(tests)
   tester:run(patterns)
end
