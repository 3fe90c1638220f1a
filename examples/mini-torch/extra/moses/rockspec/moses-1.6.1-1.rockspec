package = "moses"
version = "1.6.1-1"
source = {url = "git://github.com/Yonaba/Moses.git"}
description = {summary = "mini-torch stand-in for moses, not the real package"}
dependencies = {"lua >= 5.1"}
build = {
   type = "builtin",
   modules = {
      moses = "moses.lua",
   },
}
