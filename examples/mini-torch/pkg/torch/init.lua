-- mini-torch: a stand-in for Torch7. Names with a leading underscore are not Torch7's.
require 'paths'
require 'libtorch'
require 'torch.paths'

local classes = {}

-- Creates the class 'package.Name' in the global table `package`; returns it and its parent.
function torch.class(name, parentName)
   local parent = parentName and assert(classes[parentName], 'unknown parent class')
   local class = {__typename = name}
   class.__index = class
   function class.__call(object, ...) return object:__call__(...) end
   local function construct(_, ...)
      local object = setmetatable({}, class)
      if object.__init then object:__init(...) end
      return object
   end
   local package, short = name:match('^(.+)%.(.+)$')
   classes[name], _G[package][short] = class, class
   return setmetatable(class, {__index = parent, __call = construct}), parent
end

function torch.typename(value)
   local meta = getmetatable(value)
   return type(meta) == 'table' and rawget(meta, '__typename') or nil
end

function torch.type(value)
   return torch.typename(value) or type(value)
end

function torch.isTensor(value)
   return torch._types[torch.type(value)] ~= nil
end

require 'torch.Tensor'
require 'torch.Tester'
require 'torch.test'

return torch
