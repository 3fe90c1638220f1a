-- Added by rebuild: a class may take the place of an earlier one of the same name.
local make_room_for_class
do
   -- Scripts may use the global of this name for a switch of their own.
   local debug = require 'debug'
   -- Only the classes of torch.class are in here. Those of C, such as the tensors, must stay.
   local has_a_parent, announced = {}, {}

   local function announce(name, caller)
      if announced[name] then return end
      announced[name] = true
      local place = caller and (' at %s:%d'):format(caller.short_src, caller.currentline) or ''
      local line = ('torch.class: %s is defined again%s, and the later one counts.'):format(name, place)
      io.stderr:write((line:gsub('%c', '?')), '\n')
   end

   function make_room_for_class(name, parent)
      -- luaT refuses these, and the earlier class must outlive that error.
      if parent and (parent == name or not torch.getmetatable(parent)) then return end
      local registry = debug.getregistry()
      if registry[name] then
         -- Between two roots, such as nn.Module, it stays an error: all below would be cut off.
         if has_a_parent[name] == nil or not (parent or has_a_parent[name]) then return end
         -- The entry from the earlier class to its name stays, so its objects keep their type.
         registry[name] = nil
         announce(name, debug.getinfo(3, 'Sl'))
      end
      has_a_parent[name] = parent ~= nil
   end
end
