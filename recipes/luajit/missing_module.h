/* For luajit.c, as it prints the error that ended a program. Until then nothing here runs, so
 * require, package.loaders and what pcall returns are as they always were.
 *
 * If the error is about a missing module, PROGRAM-missing-module.lua rewords it. rebuild writes
 * that file into each generation. If it is absent or fails, the error stays as it is. */
static void reword_missing_module(lua_State *L, const char *program)
{
  int error = lua_gettop(L);
  if (!program || lua_type(L, error) != LUA_TSTRING) return;
  if (!strstr(lua_tostring(L, error), "' not found:")) return;
  if (luaL_loadfile(L, lua_pushfstring(L, "%s-missing-module.lua", program)) == 0) {
    lua_pushvalue(L, error);
    if (lua_pcall(L, 1, 1, 0) == 0 && lua_isstring(L, -1)) lua_replace(L, error);
  }
  lua_settop(L, error);
}
