#include <lauxlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int cwd(lua_State *L) {
  char path[4096];
  lua_pushstring(L, getcwd(path, sizeof path));
  return 1;
}

static int has_mode(lua_State *L, mode_t mode) {
  struct stat info;
  lua_pushboolean(L, !stat(luaL_checkstring(L, 1), &info) && (info.st_mode & S_IFMT) == mode);
  return 1;
}

static int filep(lua_State *L) { return has_mode(L, S_IFREG); }
static int dirp(lua_State *L) { return has_mode(L, S_IFDIR); }

int luaopen_libpaths(lua_State *L) {
  static const luaL_Reg functions[] = {{"cwd", cwd}, {"filep", filep}, {"dirp", dirp}, {0, 0}};
  luaL_register(L, "paths", functions);
  return 1;
}
