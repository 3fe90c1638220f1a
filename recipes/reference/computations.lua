-- Small computations whose results a Torch7 of 2017 fixes. values.tsv has a row for each: its
-- package, its name, and one to three numbers that stand for its result and its gradients. They
-- come from torch/distro at its last pins, built by hand on x86-64. Change neither file alone.
if not setfenv then skip('they are written for Lua 5.1') end
require 'torch'
torch.setnumthreads(1)

local function wave(...)
   local tensor, i = torch.DoubleTensor(...), 0
   return tensor:apply(function() i = i + 1; return math.sin(i * 0.37 + 0.2) + 0.1 end)
end

local function positive(...) return wave(...):abs():add(0.5) end

-- Each element has its own weight, so that a change of order or of size shows.
local function fingerprint(value)
   if type(value) == 'number' then return value end
   local sum, i = 0, 0
   if torch.isTensor(value) then
      if value:nElement() == 0 then return 0 end
      value:double():contiguous():apply(function(x) i = i + 1; sum = sum + x * (1.5 + math.cos(i)) end)
      return sum + value:dim()
   end
   for place, part in ipairs(value) do sum = sum + place * fingerprint(part) end
   return sum
end

local function like(value)
   if torch.isTensor(value) then return wave(value:size()) end
   local parts = {}
   for place, part in ipairs(value) do parts[place] = like(part) end
   return parts
end

local function evaluate(text, batch)
   local names = {wave = wave, positive = positive, B = batch}
   return setfenv(assert(loadstring('return ' .. text)), setmetatable(names, {__index = _G}))()
end

-- By its name, what each computation gave: a list of numbers, or the text of an error.
local results = {}

local function report(package, name, compute)
   torch.manualSeed(1)
   local ok, numbers = pcall(function()
      local values = {compute()}
      for i, value in ipairs(values) do values[i] = fingerprint(value) end
      return values
   end)
   results[package .. '\t' .. name] = ok and numbers or tostring(numbers)
end

local function expressions(package, list)
   for text in list:gmatch('[^\n]+') do
      report(package, text, function() return evaluate(text) end)
   end
end

local function layer(text, input_text, batch)
   report('nn', ('%s on %s, B=%d'):format(text, input_text, batch), function()
      local module, input = evaluate(text), evaluate(input_text, batch)
      local weights, gradients = module:parameters()
      for _, weight in ipairs(weights or {}) do weight:copy(wave(weight:size())) end
      module:zeroGradParameters()
      local output = module:forward(input)
      local forward = fingerprint(output)
      local backward = module:backward(input, like(output))
      return forward, backward or 0, gradients or 0
   end)
end

local function layers(input_text, list)
   for text in list:gmatch('[^\n]+') do
      for _, batch in ipairs{1, 3} do layer('nn.' .. text, input_text, batch) end
   end
end

local function criteria(input_text, target_text, list)
   for text in list:gmatch('[^\n]+') do
      for _, batch in ipairs{1, 3} do
         report('nn', ('nn.%s, B=%d'):format(text, batch), function()
            local criterion = evaluate('nn.' .. text)
            local input, target = evaluate(input_text, batch), evaluate(target_text, batch)
            return criterion:forward(input, target), criterion:backward(input, target)
         end)
      end
   end
end

local compute = {}

function compute.torch()
   expressions('torch', [[
torch.rand(20)
torch.randn(21)
torch.FloatTensor(21):normal(1, 2)
torch.FloatTensor(20):uniform(-1, 1)
torch.randperm(20)
torch.Tensor(20):bernoulli(0.3)
torch.LongTensor(20):random(1, 100)
torch.multinomial(positive(10), 6, true)
torch.multinomial(positive(10), 6, false)
torch.max(wave(3, 1, 4), 2)
torch.min(wave(3, 4), 1)
torch.sum(wave(3, 4), 2)
torch.mean(wave(3, 4), 1)
torch.std(wave(3, 4), 2)
torch.var(wave(12))
torch.median(wave(3, 4))
torch.sort(wave(12):mul(2):floor())
torch.topk(wave(12), 4, 1, true, true)
torch.cumsum(wave(3, 4), 2)
torch.pow(positive(9), -0.5)
torch.pow(wave(9), 3)
torch.norm(wave(3, 4), 3, 2)
torch.renorm(wave(3, 4), 2, 1, 1)
torch.remainder(wave(9):mul(5), 2)
torch.fmod(wave(9):mul(5), 2)
torch.div(torch.LongTensor{-7, 7, 9}, 2)
torch.round(torch.Tensor{-1.5, -0.5, 0.5, 2.5})
torch.add(wave(2, 6), wave(3, 4))
torch.mm(wave(3, 4), wave(4, 2))
torch.bmm(wave(2, 3, 4), wave(2, 4, 2))
torch.cat(wave(2, 3), wave(2, 2))
torch.range(0, 1, 0.1)
torch.linspace(0, 1, 7)
torch.histc(wave(40), 5)
torch.conv2(wave(5, 5), wave(2, 3), 'F')
wave(3, 4)[wave(3, 4):gt(0)]
wave(3, 4):index(2, torch.LongTensor{4, 1})
wave(1, 4):expand(3, 4)
wave(1, 3, 1):squeeze()
]])
end

function compute.nn()
   require 'nn'
   expressions('nn', [[
nn.Linear(4, 3):getParameters():clone()
nn.SpatialConvolution(2, 3, 3, 3):getParameters():clone()
nn.SpatialFullConvolution(2, 3, 3, 3):getParameters():clone()
nn.LookupTable(5, 3):getParameters():clone()
nn.SpatialBatchNormalization(3):getParameters():clone()
]])
   layers('wave(B, 6)', [[
Linear(6, 4)
Add(6)
CMul(6)
Mul()
Euclidean(6, 3)
Cosine(6, 3)
Maxout(6, 2, 3)
Tanh()
Sigmoid()
LogSigmoid()
ReLU()
ReLU6()
LeakyReLU(0.2)
PReLU()
RReLU()
ELU()
HardTanh()
SoftPlus()
SoftSign()
SoftShrink()
SoftMax()
SoftMin()
LogSoftMax()
Abs()
Exp()
Square()
Dropout(0.5)
Normalize(2)
Max(2)
Mean(2)
Sum(2)
Narrow(2, 2, 3)
Select(2, -1)
Replicate(2, 2)
Padding(2, 2)
View(-1, 3)
Reshape(2, 3)
SplitTable(2)
GradientReversal()
]])
   layers('positive(B, 6)', 'Log()\nSqrt()\nPower(0.75)')
   layers('wave(B + 1, 6)', 'BatchNormalization(6)')
   layers('positive(B, 4):mul(3):ceil()', 'LookupTable(6, 3)\nLookupTable(6, 3, 2)')
   layers('wave(B, 7, 4)', 'TemporalConvolution(4, 3, 2)\nTemporalMaxPooling(2)')
   layers('wave(B, 4, 7, 6)', [[
SpatialConvolution(4, 3, 3, 3, 2, 2, 1, 1)
SpatialConvolutionMM(4, 3, 3, 2)
SpatialDilatedConvolution(4, 3, 2, 2, 1, 1, 1, 1, 2, 2)
SpatialFullConvolution(4, 3, 3, 3, 2, 2, 1, 1, 1, 1)
SpatialBatchNormalization(4)
SpatialCrossMapLRN(3)
SpatialMaxPooling(3, 3, 2, 2, 1, 1)
SpatialMaxPooling(2, 2, 2, 2):ceil()
SpatialAveragePooling(3, 3, 2, 2, 1, 1)
SpatialAveragePooling(2, 2, 2, 2):ceil()
SpatialAdaptiveMaxPooling(2, 3)
SpatialLPPooling(4, 2, 2, 2)
SpatialUpSamplingNearest(2)
SpatialUpSamplingBilinear(2)
SpatialZeroPadding(1, 2, 0, -1)
SpatialReflectionPadding(2, 1, 1, 2)
SpatialReplicationPadding(2, 1, 1, 2)
SpatialSubtractiveNormalization(4, torch.ones(3, 3))
SpatialDivisiveNormalization(4, torch.ones(3, 3))
SpatialContrastiveNormalization(4, torch.ones(3, 3))
SpatialSoftMax()
SpatialDropout(0.5)
PixelShuffle(2)
]])
   layers('wave(B, 2, 4, 5, 4)', [[
VolumetricConvolution(2, 3, 2, 2, 2)
VolumetricFullConvolution(2, 3, 2, 2, 2, 2, 2, 2)
VolumetricBatchNormalization(2)
VolumetricMaxPooling(2, 2, 2)
VolumetricAveragePooling(2, 2, 2, 2, 2, 2)
]])
   layers('{wave(B, 5), positive(B, 5)}', [[
CAddTable()
CSubTable()
CMulTable()
CDivTable()
CMaxTable()
JoinTable(2)
DotProduct()
CosineDistance()
PairwiseDistance(2)
Bilinear(5, 5, 2)
MM(false, true)
]])
   criteria('wave(B, 5)', 'positive(B, 5)', 'MSECriterion()\nAbsCriterion()\nSmoothL1Criterion()\nDistKLDivCriterion()')
   criteria('wave(B, 5)', 'torch.range(1, B)', 'ClassNLLCriterion()\nCrossEntropyCriterion(positive(5))\nMultiMarginCriterion()')
   criteria('wave(B, 5):sigmoid()', 'wave(B, 5):gt(0):double()', 'BCECriterion()\nMultiLabelSoftMarginCriterion()')
   criteria('wave(B, 5)', 'wave(5, B):t():sign()', 'MarginCriterion()\nSoftMarginCriterion()\nHingeEmbeddingCriterion()')
end

function compute.optim()
   require 'optim'
   for name in ('sgd adam adagrad adadelta adamax rmsprop nag lbfgs cg'):gmatch('%S+') do
      report('optim', name, function()
         local x, scale = wave(6), positive(6)
         local state = {learningRate = 0.1, momentum = 0.9, maxIter = 2}
         local function bowl(at) return torch.cmul(at, at):dot(scale), torch.cmul(at, scale):mul(2) end
         for _ = 1, 3 do optim[name](bowl, x, state) end
         return x
      end)
   end
end

function compute.image()
   require 'image'
   expressions('image', [[
image.scale(wave(3, 7, 6), 4, 9)
image.scale(wave(3, 7, 6), 9, 4, 'bicubic')
image.rotate(wave(3, 7, 6), 0.4, 'bilinear')
image.rgb2yuv(positive(3, 4, 4))
image.gaussian(5)
]])
end

local function agrees(got, text)
   local count = 0
   for word in text:gmatch('%S+') do
      count = count + 1
      local want = tonumber(word)
      -- Written so that NaN fails.
      if not (math.abs((got[count] or 0 / 0) - want) <= 1e-6 * math.max(1, math.abs(want))) then
         return false
      end
   end
   return count == #got
end

local function compare(package)
   compute[package]()
   -- Other processors round otherwise.
   if jit and jit.arch ~= 'x64' then pinned = false end
   local wrong, lacking, rows = {}, {}, 0
   for name, want in ('\n' .. data):gmatch('\n' .. package .. '\t([^\t]+)\t([^\n]+)') do
      local got = results[package .. '\t' .. name]
      rows = rows + 1
      if type(got) == 'string' then
         table.insert(lacking, {name = name, error = got})
      elseif not agrees(got, want) then
         local digits = {}
         for i, number in ipairs(got) do digits[i] = ('%.10g'):format(number) end
         table.insert(wrong, ('%s gives %s, and gave %s'):format(name, table.concat(digits, ' '), want))
      end
   end
   if #wrong > 0 then
      differs(('%d of %d computations differ from 2017: %s'):format(#wrong, rows, table.concat(wrong, '; ')))
   elseif #lacking > 0 and pinned then
      error(('%s fails: %s'):format(lacking[1].name, lacking[1].error), 0)
   elseif #lacking > 0 then
      skip(('this version lacks %d of %d computations, such as %s%s'):format(
         #lacking, rows, lacking[1].name, #lacking < rows and '; the others are right' or ''))
   end
end
