package = "luafilesystem"
version = "1.6.3-1"
source = {url = "git://github.com/lunarmodules/luafilesystem.git"}
description = {summary = "mini-torch stand-in for luafilesystem, not the real package"}
dependencies = {"lua >= 5.1"}
build = {
   type = "builtin",
   modules = {
      lfs = "src/lfs.c",
   },
}
