-- Applies a rockspec's patches in the current folder, with the install's own luarocks.
-- An older `luarocks make` skips them. A newer one sees the mark that this leaves, and does too.
local is_2, cfg = pcall(require, "luarocks.cfg")
if not is_2 or cfg.init then
   assert(require("luarocks.core.cfg").init())
   require("luarocks.fs").init()
end
local rockspec = assert(require("luarocks.fetch").load_local_rockspec(arg[1], true))
if rockspec.build then
   assert(require("luarocks.build").apply_patches(rockspec))
end
