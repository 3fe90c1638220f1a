package = "dok"
version = "scm-1"
source = {url = "git://github.com/torch/dok.git"}
description = {summary = "mini-torch stand-in for dok, not the real package"}
dependencies = {"sundown >= 1.0"}
build = {
   type = "builtin",
   modules = {
      ["dok.init"] = "init.lua",
   },
}
