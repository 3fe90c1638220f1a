local Tensor = torch._methods

local function sizes(t)
   local result = {}
   for d = 1, t:dim() do result[d] = t:size(d) end
   return unpack(result)
end

-- Stands for the LongStorage that t:size() returns.
local Shape, sizeAlong = {}, Tensor.size

function Tensor:size(dim)
   return dim and sizeAlong(self, dim) or setmetatable({sizes(self)}, Shape)
end

local function flat(t)
   return t:view(t:nElement())
end

local function assign(t, i, value)
   assert(type(i) == 'number', 'mini-torch indexes only by number')
   if t:dim() == 1 then
      t:_set(i, value)
   elseif type(value) == 'number' then
      t[i]:fill(value)
   else
      t[i]:copy(value)
   end
end

local function fromTable(allocate, values)
   local shape, level = {}, values
   while type(level) == 'table' do shape[#shape + 1], level = #level, level[1] end
   local function fill(t, list)
      assert(t:dim() == 0 or #list == t:size(1), 'the rows differ in length')
      for i, value in ipairs(list) do
         if type(value) == 'table' then fill(t[i], value) else t[i] = value end
      end
      return t
   end
   return fill(allocate(unpack(shape)), values)
end

-- Completes a type that C has declared: its constructor, operators and conversion method.
function torch._define(name, conversion)
   local meta = torch._types[name]
   local function new(...)
      local first = ...
      if getmetatable(first) == Shape then return meta._allocate(unpack(first)) end
      if type(first) == 'table' then return fromTable(meta._allocate, first) end
      return meta._allocate(...)
   end
   meta.__typename, meta.new, meta.__newindex = name, new, assign
   function meta.__index(t, key)
      if type(key) == 'number' then return Tensor._get(t, key) end
      return key == 'new' and new or Tensor[key]
   end
   function meta.__add(a, b) return a:clone():add(b) end
   function meta.__sub(a, b) return type(b) == 'number' and a + -b or a:clone():add(-1, b) end
   function meta.__tostring(t)
      return ('[%s of size %s]'):format(name, table.concat({sizes(t)}, 'x'))
   end
   torch[name:match('%.(.*)')] = setmetatable({}, {__call = function(_, ...) return new(...) end})
   Tensor[conversion] = function(t) return t:type(name) end
end

function Tensor:type(name)
   if not name then return torch.typename(self) end
   if name == torch.typename(self) then return self end
   return assert(torch._types[name], 'unknown tensor type').new(sizes(self)):copy(self)
end

function Tensor:typeAs(other) return self:type(other:type()) end
function Tensor:clone() return self.new(sizes(self)):copy(self) end
function Tensor:zero() return self:fill(0) end
function Tensor:addmm(a, b) return self:_addmm(a, b) end
function Tensor:min() return -self:clone():mul(-1):max() end
function Tensor:contiguous() return self:isContiguous() and self or self:clone() end
function Tensor:cmul(a, b) return b and self:_multiply(a, b) or self:_cmul(a) end

function Tensor:apply(change)
   local elements = flat(self)
   for i = 1, self:nElement() do elements[i] = change(elements[i]) or elements[i] end
   return self
end

function Tensor:sum(dim)
   return dim and self:_sumAlong(dim) or self:contiguous():_sum()
end

function Tensor:norm(power)
   assert(not power or power == 2, 'mini-torch has only the 2-norm')
   return math.sqrt(self:_sum(true))
end

function Tensor:max(dim)
   if dim then return self:_max(dim) end
   return flat(self):_max(1)[1]
end

-- t:add(number), t:add(tensor) or t:add(factor, tensor)
function Tensor:add(first, second)
   if second then return self:_add(first, second) end
   return type(first) == 'number' and self:_shift(first) or self:_add(1, first)
end

function Tensor:uniform(low, high)
   low, high = low or 0, high or 1
   return self:_uniform():mul(high - low):add(low)
end

function Tensor:indexAdd(dim, indices, source)
   assert(dim == 1, 'mini-torch has indexAdd only along the first dimension')
   return self:_indexAdd(indices, source)
end

function Tensor:totable()
   local result = {}
   for i = 1, self:dim() > 0 and self:size(1) or 0 do
      result[i] = self:dim() == 1 and self[i] or self[i]:totable()
   end
   return result
end

function torch.setdefaulttensortype(name)
   torch.Tensor = assert(torch[name:match('%.(.*)')], 'unknown tensor type')
end

function torch.setnumthreads() end
function torch.mm(a, b) return a.new(a:size(1), b:size(2)):zero():addmm(a, b) end
function torch.inverse(matrix) return matrix:_inverse():typeAs(matrix) end
function torch.zeros(...) return torch.Tensor(...):zero() end
function torch.ones(...) return torch.Tensor(...):fill(1) end
function torch.rand(...) return torch.Tensor(...):uniform() end

torch._define('torch.FloatTensor', 'float')
torch._define('torch.DoubleTensor', 'double')
torch._define('torch.LongTensor', 'long')
torch.setdefaulttensortype('torch.DoubleTensor')
