package = "torch"
version = "scm-1"
source = {url = "git://github.com/torch/torch7.git"}
description = {summary = "mini-torch stand-in for torch, not the real package"}
dependencies = {"lua >= 5.1", "paths >= 1.0", "cwrap >= 1.0"}
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DLUA="$(LUA)" \
   -DLUA_BINDIR="$(LUA_BINDIR)" \
   -DLUA_LIBDIR="$(LUA_LIBDIR)" \
   -DLUA_INCDIR="$(LUA_INCDIR)" \
   -DLUADIR="$(LUADIR)" \
   -DLIBDIR="$(LIBDIR)" \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE) -j$(getconf _NPROCESSORS_ONLN)
]],
   install_command = "cd build && $(MAKE) install",
}
