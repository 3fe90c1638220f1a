#include <lauxlib.h>
#include <sys/time.h>

static int seconds(lua_State *L) {
  struct timeval now;
  gettimeofday(&now, NULL);
  lua_pushnumber(L, now.tv_sec + now.tv_usec / 1e6);
  return 1;
}

int luaopen_libsys(lua_State *L) {
  static const luaL_Reg functions[] = {{"clock", seconds}, {0, 0}};
  luaL_register(L, "sys", functions);
  return 1;
}
