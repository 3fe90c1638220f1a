-- Stand-in for Moses: the one helper that nn uses.
local moses = {}

function moses.map(list, transform)
   local result = {}
   for key, value in pairs(list) do result[key] = transform(key, value) end
   return result
end

return moses
