package = "optim"
version = "1.0.5-0"
source = {url = "git://github.com/torch/optim.git"}
description = {summary = "mini-torch stand-in for optim, not the real package"}
dependencies = {"torch >= 7.0"}
build = {
   type = "builtin",
   modules = {
      ["optim.init"] = "init.lua",
   },
}
