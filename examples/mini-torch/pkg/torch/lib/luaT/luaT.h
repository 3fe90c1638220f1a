/* Stand-in for luaT: tensors as Lua values. */
#ifndef LUAT_H
#define LUAT_H
#include "TH.h"
#ifdef __cplusplus
extern "C" {
#endif
#include <lauxlib.h>

/* Makes the metatable of a tensor type, and leaves it in torch._types under its name. */
void luaT_newtensortype(lua_State *L, const THBackend *backend, THType type);
/* Pushes the tensor, which Lua then owns. */
THTensor *luaT_pushtensor(lua_State *L, THTensor *t);
THTensor *luaT_checktensor(lua_State *L, int index);
/* The same, for an argument that must have the type and the device of another. */
THTensor *luaT_checklike(lua_State *L, int index, const THTensor *like);
/* The same two, for callers that can do with a tensor that is not contiguous. */
THTensor *luaT_checkstrided(lua_State *L, int index);
THTensor *luaT_checkstridedlike(lua_State *L, int index, const THTensor *like);
/* Reads the arguments from `first` on as sizes, and returns how many there are. */
int luaT_checksizes(lua_State *L, int first, long size[TH_MAX_DIM]);
/* Makes THError raise a Lua error in L, which may be a coroutine. */
void luaT_catcherrors(lua_State *L);

#ifdef __cplusplus
}
#endif
#endif
