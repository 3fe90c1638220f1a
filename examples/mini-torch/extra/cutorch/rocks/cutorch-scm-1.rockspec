package = "cutorch"
version = "scm-1"
source = {url = "git://github.com/torch/cutorch.git"}
description = {summary = "mini-torch stand-in for cutorch, not the real package"}
dependencies = {"torch >= 7.0"}
build = {
   type = "command",
   build_command = [[
jopts=$(getconf _NPROCESSORS_CONF)
echo "Building on $jopts cores"
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} \
   -DCMAKE_PREFIX_PATH="$(LUA_BINDIR)/.." \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE) -j$jopts install
]],
   install_command = "cd build && $(MAKE) install",
}
