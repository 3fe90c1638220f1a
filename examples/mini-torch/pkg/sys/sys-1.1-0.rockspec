package = "sys"
version = "1.1-0"
source = {url = "git://github.com/torch/sys.git"}
description = {summary = "mini-torch stand-in for sys, not the real package"}
dependencies = {"torch >= 7.0", "luaffi"}
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE)
]],
   install_command = "cd build && $(MAKE) install",
}
