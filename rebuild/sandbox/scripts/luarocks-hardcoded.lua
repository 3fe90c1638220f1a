return {
   SYSCONFDIR = root .. "/etc/luarocks",
   LUA = root .. "/bin/luajit",
   LUA_INTERPRETER = "luajit",
   LUA_DIR = root,
   LUA_BINDIR = root .. "/bin",
   LUA_INCDIR = root .. "/include",
   LUA_LIBDIR = root .. "/lib",
}
