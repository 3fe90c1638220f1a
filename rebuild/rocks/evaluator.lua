-- Runs the text that it is given with no library. Returns its variables, or nil and a message.
local chunk, message = loadstring(..., '=line')
if not chunk then return nil, message end
local variables = {}
local ok, trouble = pcall(setfenv(chunk, variables))
if ok then return variables, nil end
return nil, tostring(trouble)
