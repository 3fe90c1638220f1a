#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <readline/readline.h>

static int read_line(lua_State *L) {
  char *line = readline(luaL_optstring(L, 1, ""));
  lua_pushstring(L, line); /* nil at the end of the input */
  free(line);
  return 1;
}

int luaopen_readline(lua_State *L) {
  static const luaL_Reg functions[] = {{"readline", read_line}, {0, 0}};
  lua_newtable(L);
  luaL_register(L, NULL, functions);
  return 1;
}
