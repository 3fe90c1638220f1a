require 'torch'
require 'pl.path'
local readline = require('readline').readline

-- As upstream's does, this catches the error of require and raises it again.
local plain_require = require
function require(name)
   local ok, result = pcall(plain_require, name)
   if not ok then error(result) end
   return result
end

local function evaluate(line)
   print((loadstring('return ' .. line) or assert(loadstring(line)))())
end

return function()
   for line in function() return readline('th> ') end do
      local ok, message = pcall(evaluate, line)
      if not ok then print(message) end
   end
end
