// Squares one number on the GPU.
extern "C" {
#include <lauxlib.h>
#include <lua.h>
}

static __device__ double result;

static __global__ void square_kernel(double x) { result = x * x; }

static int square(lua_State *L) {
  double squared = 0;
  square_kernel<<<1, 1>>>(luaL_checknumber(L, 1));
  cudaError_t status = cudaGetLastError();
  if (status == cudaSuccess) status = cudaMemcpyFromSymbol(&squared, result, sizeof squared);
  if (status != cudaSuccess)
    return luaL_error(L, "cuda runtime error (%d) : %s", (int)status, cudaGetErrorString(status));
  lua_pushnumber(L, squared);
  return 1;
}

extern "C" int luaopen_libsquare(lua_State *L) {
  lua_newtable(L);
  lua_pushcfunction(L, square);
  lua_setfield(L, -2, "square");
  return 1;
}
