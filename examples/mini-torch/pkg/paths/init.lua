local paths = require 'libpaths'

-- The result is always absolute: the walk starts in the current folder.
function paths.concat(...)
   local parts = {}
   for _, path in ipairs{paths.cwd(), ...} do
      if path:sub(1, 1) == '/' then parts = {} end
      for part in path:gmatch('[^/]+') do
         if part == '..' then
            table.remove(parts)
         elseif part ~= '.' then
            table.insert(parts, part)
         end
      end
   end
   return '/' .. table.concat(parts, '/')
end

return paths
