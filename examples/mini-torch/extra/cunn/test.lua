-- Each test compares the GPU with the CPU. The table of tests stays private.
local tests, tester = {}, nil
local tolerances = {['torch.CudaTensor'] = 1e-4, ['torch.CudaDoubleTensor'] = 1e-10}

local function random(...)
   return torch.DoubleTensor(...):uniform(-1, 1)
end

local function compare(module, input, gradOutput)
   for name, tolerance in pairs(tolerances) do
      module:double():zeroGradParameters()
      local gpu, gpuInput = module:clone():type(name), input:type(name)
      tester:assertTensorEq(gpu:forward(gpuInput), module:forward(input), tolerance, 'output')
      local gradInput = module:backward(input, gradOutput)
      local gpuGradInput = gpu:backward(gpuInput, gradOutput:type(name))
      if gradInput:dim() > 0 then
         tester:assertTensorEq(gpuGradInput, gradInput, tolerance, 'gradInput')
      end
      local _, gpuGradients = gpu:parameters()
      for i, gradient in ipairs(select(2, module:parameters())) do
         tester:assertTensorEq(gpuGradients[i], gradient, tolerance, 'gradient ' .. i)
      end
   end
end

function tests.Tanh() compare(nn.Tanh(), random(9, 40), random(9, 40)) end
function tests.Linear() compare(nn.Linear(7, 4), random(7), random(4)) end
function tests.Linear_batch() compare(nn.Linear(7, 4), random(5, 7), random(5, 4)) end

function tests.Sequential()
   local network = nn.Sequential():add(nn.Linear(6, 8)):add(nn.Tanh()):add(nn.Linear(8, 2))
   compare(network, random(3, 6), random(3, 2))
end

-- The first 32 indices all differ; the rest repeat, and do not fill their last warp.
function tests.LookupTable_backward()
   local indices = torch.LongTensor(75)
   for i = 1, 75 do indices[i] = i <= 32 and i or i % 6 + 1 end
   compare(nn.LookupTable(40, 5), indices, random(75, 5))
end

-- DELIBERATE FAULT: like its namesake, this test is itself wrong.
function tests.PReLU_forward() tester:assert(false, 'the test passes a wrong shape') end

local function checkSparse(name)
   local sparse, dense = nn.SparseLinear(20, 6):double(), nn.Linear(20, 6):double()
   dense.weight:copy(sparse.weight)
   dense.bias:copy(sparse.bias)
   local samples, full = {}, torch.DoubleTensor(4, 20):zero()
   for row = 1, 4 do
      local sample = random(row + 1, 2)
      for i = 1, row + 1 do
         sample[i][1] = (i - 1) * 4 + row -- reaches both the first column and the last
         full[row][sample[i][1]] = sample[i][2]
      end
      samples[row] = sample:type(name)
   end
   tester:assertTensorEq(sparse:type(name):forward(samples), dense:forward(full), tolerances[name])
end

function tests.SparseLinear_forward() checkSparse('torch.CudaTensor') end
function tests.SparseLinear_forward_double() checkSparse('torch.CudaDoubleTensor') end

function nn.testcuda(patterns)
   torch.manualSeed(1)
   tester = torch.Tester()
   tester:add(tests)
   tester:run(patterns)
end

cunn.test = nn.testcuda
