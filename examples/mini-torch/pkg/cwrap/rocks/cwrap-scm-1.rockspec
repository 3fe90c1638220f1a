package = "cwrap"
version = "scm-1"
source = {url = "git://github.com/torch/cwrap.git"}
description = {summary = "mini-torch stand-in for cwrap, not the real package"}
dependencies = {"lua >= 5.1"}
build = {
   type = "builtin",
   modules = {
      ["cwrap.init"] = "init.lua",
   },
}
