package = "square"
version = "scm-1"
source = { url = "git://example.invalid/square" }
dependencies = { "cutorch" }
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build &&
cmake .. -DCMAKE_BUILD_TYPE=Release -DLUA_INCDIR="$(LUA_INCDIR)" -DLIBDIR="$(LIBDIR)" && $(MAKE)
]],
   install_command = "cd build && $(MAKE) install",
}
