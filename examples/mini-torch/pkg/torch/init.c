/* Methods that all tensor types share. Tensor.lua wraps those that start with an underscore. */
#include "luaT.h"
#include <stdlib.h>
#include <time.h>

void torch_TensorMath_init(lua_State *L);

static int number(lua_State *L, double value) {
  lua_pushnumber(L, value);
  return 1;
}

static int self(lua_State *L) {
  lua_settop(L, 1);
  return 1;
}

static long position(lua_State *L, int index, long limit) {
  long value = luaL_checkinteger(L, index);
  luaL_argcheck(L, value >= 1 && value <= limit, index, "out of range");
  return value - 1;
}

static THTensor *push_new(lua_State *L, const THTensor *like, THType type, int dim, const long *size) {
  return luaT_pushtensor(L, THTensor_new(like->backend, type, dim, size));
}

static int dim(lua_State *L) { return number(L, luaT_checkstrided(L, 1)->dim); }
static int nElement(lua_State *L) { return number(L, luaT_checkstrided(L, 1)->count); }
static int address(lua_State *L) { return number(L, (size_t)luaT_checktensor(L, 1)->data); }

static int size(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  return number(L, t->size[position(L, 2, t->dim)]);
}

static int get(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  long i = position(L, 2, t->dim ? t->size[0] : 0);
  if (t->dim == 1) return number(L, THTensor_get(t, i));
  luaT_pushtensor(L, THTensor_strided(t, i * t->stride[0], t->dim - 1, t->size + 1, t->stride + 1));
  return 1;
}

static int set(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  THTensor_set(t, position(L, 2, t->count), luaL_checknumber(L, 3));
  return 0;
}

static int view(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  long size[TH_MAX_DIM];
  int dim = luaT_checksizes(L, 2, size);
  if (luaT_pushtensor(L, THTensor_view(t, 0, dim, size))->count != t->count)
    THError("a view must keep the number of elements");
  return 1;
}

static int isContiguous(lua_State *L) {
  lua_pushboolean(L, THTensor_isContiguous(luaT_checkstrided(L, 1)));
  return 1;
}

/* `shape` is a copy of a tensor's struct, with other sizes and strides. */
static int push_strided(lua_State *L, const THTensor *shape, long offset) {
  luaT_pushtensor(L, THTensor_strided(shape, offset, shape->dim, shape->size, shape->stride));
  return 1;
}

static int narrow(lua_State *L) {
  THTensor shape = *luaT_checkstrided(L, 1);
  long along = position(L, 2, shape.dim), first = position(L, 3, shape.size[along]);
  shape.size[along] = position(L, 4, shape.size[along] - first) + 1;
  return push_strided(L, &shape, first * shape.stride[along]);
}

static int select_slice(lua_State *L) {
  THTensor shape = *luaT_checkstrided(L, 1);
  luaL_argcheck(L, shape.dim > 1, 1, "cannot select on a vector");
  long along = position(L, 2, shape.dim);
  long offset = position(L, 3, shape.size[along]) * shape.stride[along];
  shape.dim--;
  for (int d = along; d < shape.dim; d++)
    shape.size[d] = shape.size[d + 1], shape.stride[d] = shape.stride[d + 1];
  return push_strided(L, &shape, offset);
}

static int transpose(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1), shape = *t;
  long a = position(L, 2, t->dim), b = position(L, 3, t->dim);
  shape.size[a] = t->size[b], shape.stride[a] = t->stride[b];
  shape.size[b] = t->size[a], shape.stride[b] = t->stride[a];
  return push_strided(L, &shape, 0);
}

static int expand(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1), shape = *t;
  if (luaT_checksizes(L, 2, shape.size) != t->dim) THError("give a size for each dimension");
  for (int d = 0; d < t->dim; d++) {
    if (t->size[d] == 1) shape.stride[d] = 0;
    else if (t->size[d] != shape.size[d]) THError("only a size of 1 can be expanded");
  }
  return push_strided(L, &shape, 0);
}

static int copy(lua_State *L) {
  THTensor_copy(luaT_checkstrided(L, 1), luaT_checkstrided(L, 2));
  return self(L);
}

static int uniform(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  if (t->count) t->backend->uniform(t);
  return self(L);
}

static int sum(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  return number(L, t->backend->sum(t, lua_toboolean(L, 2)));
}

static int multiply(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  THTensor *a = luaT_checkstridedlike(L, 2, t), *b = luaT_checkstridedlike(L, 3, t);
  if (a->count != t->count || b->count != t->count) THError("inconsistent tensor size");
  if (t->count) t->backend->multiply(t, a, b);
  return self(L);
}

/* A new tensor of the shape of `t`, but for the length of one dimension. */
static THTensor *push_resized(lua_State *L, const THTensor *t, THType type, int along, long length) {
  THTensor shape = *t;
  shape.size[along] = length;
  return push_new(L, t, type, t->dim, shape.size);
}

static int sumAlong(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  int along = position(L, 2, t->dim);
  t->backend->sumAlong(push_resized(L, t, t->type, along, 1), t, along);
  return 1;
}

static int max(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  int along = position(L, 2, t->dim);
  THSlices slices = {1, t->size[along], 1};
  long size[TH_MAX_DIM];
  for (int d = 0; d < t->dim; d++) {
    size[d] = d == along ? 1 : t->size[d];
    *(d < along ? &slices.outer : &slices.inner) *= size[d];
  }
  THTensor *values = push_new(L, t, t->type, t->dim, size);
  t->backend->max(values, push_new(L, t, TH_LONG, t->dim, size), t, slices);
  return 2;
}

static int mode(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  long one = 1;
  luaL_argcheck(L, t->dim == 1, 1, "mini-torch has mode only in one dimension");
  THTensor *values = push_new(L, t, t->type, 1, &one);
  t->backend->mode(values, push_new(L, t, TH_LONG, 1, &one), t);
  return 2;
}

/* t:topk(k, dim, largest, sorted). The result is always sorted. */
static int topk(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  luaL_argcheck(L, t->dim, 1, "the tensor is empty");
  int along = lua_isnumber(L, 3) ? position(L, 3, t->dim) : t->dim - 1;
  long k = position(L, 2, t->size[along]) + 1;
  int largest = lua_toboolean(L, lua_isboolean(L, 3) ? 3 : 4);
  THTensor *values = push_resized(L, t, t->type, along, k);
  t->backend->topk(values, push_resized(L, t, TH_LONG, along, k), t, along, largest);
  return 2;
}

/* t:sort(dim, descending) */
static int sort(lua_State *L) {
  THTensor *t = luaT_checkstrided(L, 1);
  luaL_argcheck(L, t->dim, 1, "the tensor is empty");
  int along = lua_isnumber(L, 2) ? position(L, 2, t->dim) : t->dim - 1;
  int descending = lua_toboolean(L, lua_isboolean(L, 2) ? 2 : 3);
  THTensor *values = push_new(L, t, t->type, t->dim, t->size);
  t->backend->sort(values, push_new(L, t, TH_LONG, t->dim, t->size), t, along, descending);
  return 2;
}

static int indexAdd(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1), *source = luaT_checklike(L, 3, t);
  THTensor *given = luaT_checktensor(L, 2), *rows = push_new(L, t, TH_LONG, 1, &given->count);
  if (!t->dim || !rows->count || source->count != rows->count * (t->count / t->size[0]))
    THError("inconsistent tensor size");
  THTensor_copy(rows, given);
  for (long i = 0; i < given->count; i++)
    if (THTensor_get(given, i) < 1 || THTensor_get(given, i) > t->size[0])
      THError("index out of range");
  t->backend->indexAdd(t, rows, source);
  return self(L);
}

/* c:_addmm(a, b, transpose_a, transpose_b) */
static int addmm(lua_State *L) {
  THTensor *c = luaT_checktensor(L, 1), *a = luaT_checklike(L, 2, c), *b = luaT_checklike(L, 3, c);
  int flip_a = lua_toboolean(L, 4), flip_b = lua_toboolean(L, 5);
  if (a->dim != 2 || b->dim != 2 || c->dim != 2 || a->size[!flip_a] != b->size[flip_b] ||
      c->size[0] != a->size[flip_a] || c->size[1] != b->size[!flip_b])
    THError("size mismatch");
  c->backend->addmm(c, a, flip_a, b, flip_b);
  return self(L);
}

static int inverse(lua_State *L) {
  THTensor *t = luaT_checktensor(L, 1);
  luaL_argcheck(L, !t->backend->gpu && t->dim == 2 && t->size[0] == t->size[1], 1,
                "expected a square matrix on the CPU");
  THTensor *scratch = push_new(L, t, TH_DOUBLE, 2, t->size);
  THTensor_copy(scratch, t);
  THLapack_inverse(push_new(L, t, TH_DOUBLE, 2, t->size), scratch);
  return 1;
}

static int manualSeed(lua_State *L) {
  THRandom_seed(luaL_checkinteger(L, 1));
  return 0;
}

int luaopen_libtorch(lua_State *L) {
  static const luaL_Reg functions[] = {{"manualSeed", manualSeed}, {0, 0}};
  static const luaL_Reg methods[] = {
      {"dim", dim}, {"nElement", nElement}, {"size", size}, {"view", view}, {"copy", copy},
      {"mode", mode}, {"topk", topk}, {"_address", address}, {"_get", get}, {"_set", set},
      {"_uniform", uniform}, {"_sum", sum}, {"_max", max}, {"_indexAdd", indexAdd},
      {"_addmm", addmm}, {"_inverse", inverse}, {"isContiguous", isContiguous}, {"narrow", narrow},
      {"select", select_slice}, {"transpose", transpose}, {"expand", expand}, {"sort", sort},
      {"_multiply", multiply}, {"_sumAlong", sumAlong}, {0, 0}};
  THRandom_seed(time(NULL));
  luaL_register(L, "torch", functions);
  lua_newtable(L);
  luaL_register(L, NULL, methods);
  torch_TensorMath_init(L);
  lua_setfield(L, -2, "_methods");
  lua_newtable(L);
  lua_setfield(L, -2, "_types");
  for (THType type = TH_FLOAT; type <= TH_LONG; type++) luaT_newtensortype(L, &THCpu, type);
  return 1;
}
