-- Stand-in for cwrap: collects C text and a registration table for it.
local CInterface = {}
CInterface.__index = CInterface

function CInterface.new()
   return setmetatable({lines = {}, names = {}}, CInterface)
end

function CInterface:print(text)
   table.insert(self.lines, text)
end

function CInterface:_define(name, body)
   self:print(('static int wrapped_%s(lua_State *L) { %s }'):format(name, body))
   table.insert(self.names, name)
end

function CInterface:register(array)
   self:print(('static const luaL_Reg %s[] = {'):format(array))
   for _, name in ipairs(self.names) do
      self:print(('  {"%s", wrapped_%s},'):format(name, name))
   end
   self:print('  {NULL, NULL}};')
end

function CInterface:tofile(path)
   local file = assert(io.open(path, 'w'))
   file:write(table.concat(self.lines, '\n'), '\n')
   file:close()
end

return {CInterface = CInterface}
