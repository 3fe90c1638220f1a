#include "luaT.h"

static const char *const names[2][4] = {
    {"torch.FloatTensor", "torch.DoubleTensor", "torch.LongTensor", "torch.HalfTensor"},
    {"torch.CudaTensor", "torch.CudaDoubleTensor", "torch.CudaLongTensor", "torch.CudaHalfTensor"}};

static void raise_error(const char *message, void *L) { luaL_error(L, "%s", message); }

void luaT_catcherrors(lua_State *L) { THSetErrorHandler(raise_error, L); }

THTensor *luaT_pushtensor(lua_State *L, THTensor *t) {
  *(THTensor **)lua_newuserdata(L, sizeof t) = t;
  luaL_getmetatable(L, names[t->backend->gpu][t->type]);
  lua_setmetatable(L, -2);
  return t;
}

THTensor *luaT_checkstrided(lua_State *L, int index) {
  luaT_catcherrors(L);
  if (!lua_isuserdata(L, index) || !luaL_getmetafield(L, index, "_allocate"))
    luaL_argerror(L, index, "tensor expected");
  lua_pop(L, 1);
  return *(THTensor **)lua_touserdata(L, index);
}

THTensor *luaT_checktensor(lua_State *L, int index) {
  THTensor *t = luaT_checkstrided(L, index);
  luaL_argcheck(L, THTensor_isContiguous(t), index, "mini-torch needs a contiguous tensor here");
  return t;
}

THTensor *luaT_checkstridedlike(lua_State *L, int index, const THTensor *like) {
  return *(THTensor **)luaL_checkudata(L, index, names[like->backend->gpu][like->type]);
}

THTensor *luaT_checklike(lua_State *L, int index, const THTensor *like) {
  luaT_checkstridedlike(L, index, like);
  return luaT_checktensor(L, index);
}

int luaT_checksizes(lua_State *L, int first, long size[TH_MAX_DIM]) {
  int dim = lua_gettop(L) - first + 1;
  luaL_argcheck(L, dim <= TH_MAX_DIM, first + TH_MAX_DIM, "too many dimensions for mini-torch");
  for (int d = 0; d < dim; d++) {
    size[d] = luaL_checkinteger(L, first + d);
    luaL_argcheck(L, size[d] >= 0, first + d, "negative size");
  }
  return dim;
}

static int allocate(lua_State *L) {
  long size[TH_MAX_DIM];
  int dim = luaT_checksizes(L, 1, size);
  luaT_catcherrors(L);
  luaT_pushtensor(L, THTensor_new(lua_touserdata(L, lua_upvalueindex(1)),
                                  lua_tointeger(L, lua_upvalueindex(2)), dim, size));
  return 1;
}

static int collect(lua_State *L) {
  THTensor_free(*(THTensor **)lua_touserdata(L, 1));
  return 0;
}

void luaT_newtensortype(lua_State *L, const THBackend *backend, THType type) {
  const char *name = names[backend->gpu][type];
  lua_getglobal(L, "torch");
  lua_getfield(L, -1, "_types");
  luaL_newmetatable(L, name);
  lua_pushlightuserdata(L, (void *)backend);
  lua_pushinteger(L, type);
  lua_pushcclosure(L, allocate, 2);
  lua_setfield(L, -2, "_allocate");
  lua_pushcfunction(L, collect);
  lua_setfield(L, -2, "__gc");
  lua_setfield(L, -2, name);
  lua_pop(L, 2);
}
