local Module = torch.class('nn.Module')

function Module:__init()
   self.output, self.gradInput = torch.Tensor(), torch.Tensor()
end

function Module:updateGradInput() return self.gradInput end
function Module:accGradParameters() end
function Module:__call__(input) return self:forward(input) end
function Module:forward(input) return self:updateOutput(input) end

function Module:backward(input, gradOutput)
   self:updateGradInput(input, gradOutput)
   self:accGradParameters(input, gradOutput)
   return self.gradInput
end

function Module:parameters()
   local values, gradients = {self.weight, self.bias}, {self.gradWeight, self.gradBias}
   for _, child in ipairs(self.modules or {}) do
      local childValues, childGradients = child:parameters()
      for i, value in ipairs(childValues) do
         table.insert(values, value)
         table.insert(gradients, childGradients[i])
      end
   end
   return values, gradients
end

function Module:apply(visit)
   visit(self)
   for _, child in ipairs(self.modules or {}) do child:apply(visit) end
end

function Module:zeroGradParameters()
   for _, gradient in ipairs(select(2, self:parameters())) do gradient:zero() end
end

function Module:updateParameters(rate)
   local values, gradients = self:parameters()
   for i, value in ipairs(values) do value:add(-rate, gradients[i]) end
end

-- Maps each tensor below `value` once, so that what was shared stays shared.
local function walk(value, convert, inPlace, done)
   if done[value] then return done[value] end
   if torch.isTensor(value) then
      done[value] = convert(value)
   elseif type(value) == 'table' then
      -- Torch7 clones by saving and loading, so a copy gets its class by name.
      local name = torch.typename(value)
      local result = inPlace and value or name and torch.factory(name)() or {}
      done[value] = result
      for key, field in pairs(value) do result[key] = walk(field, convert, inPlace, done) end
   end
   return done[value] or value
end

function Module:clone()
   return walk(self, function(t) return t:clone() end, false, {})
end

function Module:type(name)
   return walk(self, function(t) return t:type(name) end, true, {})
end

function Module:float() return self:type('torch.FloatTensor') end
function Module:double() return self:type('torch.DoubleTensor') end
function Module:cuda() return self:type('torch.CudaTensor') end
