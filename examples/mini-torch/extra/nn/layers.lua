local moses = require 'moses'
local THNN = require 'nn.THNN'

-- Torch7 reuses a module's output between calls. So does this, for callers that forget it.
local function store(module, field, result)
   local old = module[field]
   if torch.isTensor(old) and tostring(old) == tostring(result) then result = old:copy(result) end
   module[field] = result
   return result
end

local function asBatch(t)
   return t:dim() == 1 and t:view(1, t:size(1)) or t
end

local function shapedLike(batch, input)
   return input:dim() == 1 and batch[1] or batch
end

local Identity = torch.class('nn.Identity', 'nn.Module')

function Identity:updateOutput(input)
   self.output = input
   return input
end

function Identity:updateGradInput(_, gradOutput)
   self.gradInput = gradOutput
   return gradOutput
end

local Tanh = torch.class('nn.Tanh', 'nn.Module')

function Tanh:updateOutput(input)
   return store(self, 'output', input:clone():tanh())
end

function Tanh:updateGradInput(_, gradOutput)
   local slope = self.output:clone():cmul(self.output):mul(-1):add(1)
   return store(self, 'gradInput', slope:cmul(gradOutput))
end

local CAddTable = torch.class('nn.CAddTable', 'nn.Module')

function CAddTable:updateOutput(inputs)
   local total = inputs[1]:clone()
   for i = 2, #inputs do total:add(inputs[i]) end
   return store(self, 'output', total)
end

function CAddTable:updateGradInput(inputs, gradOutput)
   self.gradInput = moses.map(inputs, function() return gradOutput:clone() end)
   return self.gradInput
end

local Linear = torch.class('nn.Linear', 'nn.Module')

function Linear:__init(inputs, outputs)
   nn.Module.__init(self)
   local bound = 1 / math.sqrt(inputs)
   self.weight = torch.Tensor(outputs, inputs):uniform(-bound, bound)
   self.bias = torch.Tensor(outputs):uniform(-bound, bound)
   self.gradWeight, self.gradBias = torch.Tensor(outputs, inputs), torch.Tensor(outputs)
end

function Linear:updateOutput(input)
   local batch = asBatch(input)
   local output = torch.mm(batch.new(batch:size(1), 1):fill(1), asBatch(self.bias))
   return store(self, 'output', shapedLike(output:_addmm(batch, self.weight, false, true), input))
end

function Linear:updateGradInput(input, gradOutput)
   return store(self, 'gradInput', shapedLike(torch.mm(asBatch(gradOutput), self.weight), input))
end

function Linear:accGradParameters(input, gradOutput)
   local batch = asBatch(gradOutput)
   self.gradWeight:_addmm(batch, asBatch(input), true, false)
   asBatch(self.gradBias):addmm(batch.new(1, batch:size(1)):fill(1), batch)
end

-- The input is a table of samples. Each is an nnz x 2 tensor of columns and values.
local SparseLinear = torch.class('nn.SparseLinear', 'nn.Module')

function SparseLinear:__init(inputs, outputs)
   Linear.__init(self, inputs, outputs)
   self:zeroGradParameters()
end

local function entriesOf(samples, weight)
   assert(type(samples) == 'table', 'mini-torch takes sparse input only as a table')
   local entries = {}
   for row, sample in ipairs(samples) do
      for _, pair in ipairs(sample:double():totable()) do
         assert(pair[1] >= 1 and pair[1] <= weight:size(2), 'index out of range')
         table.insert(entries, {row, pair[1], pair[2]})
      end
   end
   return entries
end

function SparseLinear:updateOutput(samples)
   local weight = self.weight
   local entries = torch.DoubleTensor(entriesOf(samples, weight)):typeAs(weight)
   local output = weight.new(#samples, weight:size(1))
   THNN.of(weight).SparseLinear_updateOutput(entries, output, weight, self.bias)
   return store(self, 'output', output)
end

function SparseLinear:accGradParameters(samples, gradOutput)
   local dense = torch.DoubleTensor(#samples, self.weight:size(2)):zero()
   for _, entry in ipairs(entriesOf(samples, self.weight)) do
      local row, column, value = unpack(entry)
      dense[row][column] = dense[row][column] + value
   end
   Linear.accGradParameters(self, dense:typeAs(self.weight), gradOutput)
end

local LookupTable = torch.class('nn.LookupTable', 'nn.Module')

function LookupTable:__init(rows, columns, paddingValue)
   nn.Module.__init(self)
   self.paddingValue = paddingValue or 0
   self.weight, self.gradWeight = torch.Tensor(rows, columns):uniform(-1, 1), torch.zeros(rows, columns)
end

function LookupTable:updateOutput(input)
   assert(input:dim() == 1, 'mini-torch looks up only 1-D indices')
   local output = self.weight.new(input:size(1), self.weight:size(2))
   for i, row in ipairs(input:long():totable()) do output[i] = self.weight[row] end
   return store(self, 'output', output)
end

function LookupTable:accGradParameters(input, gradOutput)
   local indices, gradWeight = input:long(), self.gradWeight
   assert(indices:min() >= 1 and indices:max() <= gradWeight:size(1), 'index out of range')
   assert(gradOutput:nElement() == indices:nElement() * gradWeight:size(2), 'size mismatch')
   THNN.of(gradWeight).LookupTable_accGradParameters(indices, gradOutput, gradWeight, self.paddingValue)
end

local Sequential = torch.class('nn.Sequential', 'nn.Module')

function Sequential:__init()
   nn.Module.__init(self)
   self.modules = {}
end

-- LuaJIT heeds this only if it was compiled as Torch7 compiled it.
function Sequential:__len() return #self.modules end
function Sequential:get(index) return self.modules[index] end

function Sequential:add(module)
   table.insert(self.modules, module)
   return self
end

function Sequential:updateOutput(input)
   for _, module in ipairs(self.modules) do input = module:forward(input) end
   self.output = input
   return input
end

function Sequential:backward(input, gradient)
   for i = #self.modules, 1, -1 do
      gradient = self.modules[i]:backward(i > 1 and self.modules[i - 1].output or input, gradient)
   end
   self.gradInput = gradient
   return gradient
end
