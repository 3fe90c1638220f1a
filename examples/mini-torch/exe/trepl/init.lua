require 'torch'
require 'pl.path'
local readline = require('readline').readline

local function evaluate(line)
   print((loadstring('return ' .. line) or assert(loadstring(line)))())
end

return function()
   for line in function() return readline('th> ') end do
      local ok, message = pcall(evaluate, line)
      if not ok then print(message) end
   end
end
