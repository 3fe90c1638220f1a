/* Older cutorch defines a static luaL_setfuncs, and LuaJIT has declared one of its own since
 * 2017. Declaring it static first lets both stand. Later sources test for it, and are left be. */
#if defined(__has_include) && !defined(HAS_LUAL_SETFUNCS) && !defined(__cplusplus)
#if __has_include(<lauxlib.h>) && !defined(__ASSEMBLER__)

#include <lua.h>

#if LUA_VERSION_NUM == 501
#define luaL_setfuncs rebuild_luajit_setfuncs
#include <lauxlib.h>
#undef luaL_setfuncs

/* This macro came in the same change as the function. */
#ifdef luaL_newlibtable
static void luaL_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues);
#endif
#endif

#endif
#endif
