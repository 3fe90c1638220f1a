package = "penlight"
version = "scm-1"
source = {url = "git://github.com/lunarmodules/Penlight.git"}
description = {summary = "mini-torch stand-in for penlight, not the real package"}
dependencies = {"luafilesystem"}
build = {
   type = "builtin",
   modules = {
      ["pl.init"] = "lua/pl/init.lua",
      ["pl.utils"] = "lua/pl/utils.lua",
      ["pl.path"] = "lua/pl/path.lua",
   },
}
