-- Added by rebuild: graphs had an apply of their own, until nn.Module got one.
local function give_apply(class)
   if class.apply then return end
   function class:apply(visit)
      for _, layer in ipairs(self.modules) do visit(layer) end
   end
end
