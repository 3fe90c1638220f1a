package = "cunn"
version = "scm-1"
source = {url = "git://github.com/torch/cunn.git"}
description = {summary = "mini-torch stand-in for cunn, not the real package"}
dependencies = {"torch >= 7.0", "nn >= 1.0", "cutorch >= 1.0"}
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DCMAKE_PREFIX_PATH="$(LUA_BINDIR)/.." \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE) -j$(getconf _NPROCESSORS_ONLN) install
]],
   install_command = "cd build && $(MAKE) install",
}
