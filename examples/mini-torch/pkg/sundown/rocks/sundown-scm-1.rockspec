package = "sundown"
version = "scm-1"
source = {url = "git://github.com/torch/sundown-ffi.git"}
description = {summary = "mini-torch stand-in for sundown, not the real package"}
dependencies = {"lua >= 5.1"}
build = {
   type = "builtin",
   modules = {
      ["sundown.init"] = "init.lua",
   },
}
