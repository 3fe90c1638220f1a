package = "graph"
version = "scm-1"
source = {url = "git://github.com/torch/graph.git"}
description = {summary = "mini-torch stand-in for graph, not the real package"}
dependencies = {"torch >= 7.0"}
build = {
   type = "builtin",
   modules = {
      ["graph.init"] = "init.lua",
   },
}
