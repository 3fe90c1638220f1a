package = "xlua"
version = "1.0-0"
source = {url = "git://github.com/torch/xlua.git"}
description = {summary = "mini-torch stand-in for xlua, not the real package"}
dependencies = {"torch >= 7.0", "sys >= 1.0"}
build = {
   type = "builtin",
   modules = {
      ["xlua.init"] = "init.lua",
   },
}
