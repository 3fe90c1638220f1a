package = "paths"
version = "scm-1"
source = {url = "git://github.com/torch/paths.git"}
description = {summary = "mini-torch stand-in for paths, not the real package"}
dependencies = {"lua >= 5.1"}
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DLUA_INCDIR="$(LUA_INCDIR)" \
   -DLUADIR="$(LUADIR)" \
   -DLIBDIR="$(LIBDIR)" \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE)
]],
   install_command = "cd build && $(MAKE) install",
}
