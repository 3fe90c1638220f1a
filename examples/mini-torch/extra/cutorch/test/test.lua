-- Each test compares the GPU with the CPU. The table of tests stays private.
local tests, tester = {}, nil

local function random(...)
   return torch.FloatTensor(...):uniform(-1, 1)
end

local function near(a, b, what)
   tester:assert(math.abs(a - b) <= 1e-3, ('%s: %g against %g'):format(what, a, b))
end

function tests.deviceProperties()
   local found = cutorch.getDeviceProperties(cutorch.getDevice())
   tester:assert(#found.name > 0 and found.major >= 2 and found.warpSize == 32, 'identity')
   tester:assert(found.clockRate > 1e5 and found.clockRate < 1e7, 'clockRate, in kHz')
   tester:assert(found.computeMode >= 0 and found.computeMode <= 3, 'computeMode')
   tester:assert(found.deviceOverlap == 1, 'deviceOverlap')
   local timeout = found.kernelExecTimeoutEnabled
   tester:assert(timeout == 0 or timeout == 1, 'kernelExecTimeoutEnabled')
   tester:assert(found.maxTexture1DLinear >= 2 ^ 27, 'maxTexture1DLinear')
end

function tests.isManaged()
   local managed, plain = cutorch.createCudaUVATensor(4), torch.CudaTensor(4)
   tester:assert(cutorch.isManaged(managed:_address()), 'managed memory')
   tester:assert(not cutorch.isManaged(plain), 'device memory')
end

function tests.pointwise()
   local function compute(a, b) return a:clone():fill(2):cmul(a):add(-3, b):tanh():abs():add(1) end
   local a, b = random(7, 100), random(7, 100)
   tester:assertTensorEq(compute(a:cuda(), b:cuda()), compute(a, b), 1e-5)
end

function tests.uniform()
   local x = torch.CudaTensor(10000):uniform():float()
   tester:assert(x:min() >= 0 and x:max() <= 1 and math.abs(x:sum() - 5000) < 200, 'spread')
end

function tests.sum()
   for _, count in ipairs{1, 31, 32, 1000} do
      local x = random(count)
      near(x:cuda():sum(), x:sum(), 'sum')
      near(x:cudaDouble():norm(), x:norm(), 'norm')
   end
end

function tests.max()
   local x = random(300)
   near(x:cuda():max(), x:max(), 'float')
   near(x:cudaHalf():max(), x:max(), 'half')
end

function tests.maxIndices()
   local x = random(17, 300)
   for dim = 1, 2 do
      local values, indices = x:max(dim)
      local gpuValues, gpuIndices = x:cuda():max(dim)
      tester:assertTensorEq(gpuValues, values, 0, 'values')
      tester:assertTensorEq(gpuIndices, indices, 0, 'indices')
   end
end

function tests.mode()
   local value, index = torch.FloatTensor{5, 3, 9, 3, 5, 3}:cuda():mode()
   tester:assert(value[1] == 3 and index[1] == 2, 'mode')
end

-- Quarters are exact in half precision, so the order of the atomic additions is immaterial.
function tests.indexAdd()
   local rows = torch.LongTensor(200)
   for i = 1, 200 do rows[i] = i * i % 5 + 1 end
   local source = torch.FloatTensor(200, 3):fill(0.25)
   local expected = torch.FloatTensor(5, 3):fill(1):indexAdd(1, rows, source)
   for _, name in ipairs{'CudaHalfTensor', 'CudaTensor', 'CudaDoubleTensor'} do
      local total = torch[name](5, 3):fill(1)
      tester:assertTensorEq(total:indexAdd(1, rows, source:typeAs(total)), expected, 0, name)
   end
end

function tests.addmm()
   local a, b, c = random(5, 7), random(7, 3), random(5, 3)
   for _, name in ipairs{'torch.CudaTensor', 'torch.CudaDoubleTensor'} do
      local product = c:type(name):addmm(a:type(name), b:type(name))
      tester:assertTensorEq(product, c:clone():addmm(a, b), 1e-4, name)
   end
end

-- Needs LAPACK.
function tests.inverse()
   local matrix = torch.FloatTensor{{4, 7}, {2, 6}}
   local product = torch.mm(matrix:cuda(), torch.inverse(matrix):cuda())
   tester:assertTensorEq(product, torch.FloatTensor{{1, 0}, {0, 1}}, 1e-5)
end

-- No length is a multiple of 32, so some lanes leave the voting loop early.
local function checkTopk(name)
   for _, count in ipairs{5, 45, 1001} do
      local x = random(count)
      for _, largest in ipairs{true, false} do
         local values, indices = x:topk(5, 1, largest, true)
         local gpuValues, gpuIndices = x:type(name):topk(5, 1, largest, true)
         tester:assertTensorEq(gpuValues, values, 0, 'values')
         tester:assertTensorEq(gpuIndices, indices, 0, 'indices')
      end
   end
end

function tests.topk() checkTopk('torch.CudaTensor') end
function tests.topkDouble() checkTopk('torch.CudaDoubleTensor') end

function cutorch.test(patterns, seed)
   torch.manualSeed(seed or 1)
   tester = torch.Tester()
   tester:add(tests)
   tester:run(patterns)
end
