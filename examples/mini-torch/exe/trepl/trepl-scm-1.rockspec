package = "trepl"
version = "scm-1"
source = {url = "git://github.com/torch/trepl.git"}
description = {summary = "mini-torch stand-in for trepl, not the real package"}
dependencies = {"torch >= 7.0", "penlight >= 1.1.0"}
build = {
   type = "builtin",
   modules = {
      ["trepl.init"] = "init.lua",
      readline = {sources = {"readline.c"}, libraries = {"readline"}},
   },
   install = {bin = {"th"}},
}
