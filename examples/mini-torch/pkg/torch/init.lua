-- mini-torch: a stand-in for Torch7. Names with a leading underscore are not Torch7's.
require 'paths'
require 'libtorch'
require 'torch.paths'

-- As in luaT, the registry leads from a name to its class, and from a class to its name.
local registry = debug.getregistry()

function torch.getmetatable(name) return registry[name] end
function torch.setmetatable(object, name) return setmetatable(object, registry[name]) end
function torch.factory(name) return registry[name] and rawget(registry[name], '__factory') end

-- A class that is there already is taken up again, and refuses a second parent or factory.
function torch.newmetatable(name, parentName, constructor, _, factory)
   if not registry[name] then
      local class = {__typename = name}
      class.__index = class
      function class.__call(object, ...) return object:__call__(...) end
      registry[name], registry[class] = setmetatable(class, {}), name
   end
   local class = registry[name]
   local above = getmetatable(class)
   if parentName then
      if above.__index then error(('class %s has been already assigned a parent class'):format(name)) end
      above.__index = registry[parentName] or error('invalid parent class name ' .. parentName)
   end
   if torch.factory(name) then error(name .. ' has been already assigned a factory') end
   class.__factory = factory
   function above.__call(_, ...) return constructor(...) end
   local package, short = name:match('^(.+)%.(.+)$')
   local home = package and _G[package] or _G
   home[short or name] = class
   return class
end

-- Returns the new class and its parent. Objects find their class by its name.
function torch.class(tname, parenttname)
   local function blank() return torch.setmetatable({}, tname) end
   local function construct(...)
      local object = blank()
      if object.__init then object:__init(...) end
      return object
   end
   local mt = torch.newmetatable(tname, parenttname, construct, nil, blank)
   return mt, parenttname and registry[parenttname]
end

function torch.typename(value)
   local meta = getmetatable(value)
   if type(meta) ~= 'table' then return nil end
   return registry[meta] or type(value) == 'userdata' and rawget(meta, '__typename') or nil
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
