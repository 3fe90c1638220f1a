require("luarocks.core.cfg")
local commands = {}
for _, name in ipairs(names) do commands[name] = parent .. "." .. name end
require("luarocks.cmd").run_command("LuaRocks", commands, parent .. ".external", ...)
