-- Runs one of luarocks' manifests, and returns each value by its keys joined with slashes.
-- The manifest gets no library, not even a string's methods, and few steps for its size.
local text = ...
local variables, values = {}, {}

local function gather(path, entries)
   for key, value in pairs(entries) do
      values[path .. key] = value
      if type(value) == "table" then gather(path .. key .. "/", value) end
   end
end

getmetatable("").__index = nil
debug.sethook(function() error("it does not end") end, "", 1000 + 20 * #text)
-- After a space, compiled code is a syntax error.
setfenv(assert(loadstring(" " .. text)), variables)()
gather("", variables)
debug.sethook()
return values
