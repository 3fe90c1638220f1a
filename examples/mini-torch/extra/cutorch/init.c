#include "THC.h"
#include "luaT.h"

#define CHECK(call) (luaT_catcherrors(L), THCudaCheck(call))

static int getDeviceCount(lua_State *L) {
  int count;
  CHECK(cudaGetDeviceCount(&count));
  lua_pushinteger(L, count);
  return 1;
}

static int getDevice(lua_State *L) {
  int device;
  CHECK(cudaGetDevice(&device));
  lua_pushinteger(L, device + 1);
  return 1;
}

static int setDevice(lua_State *L) {
  CHECK(cudaSetDevice(luaL_checkinteger(L, 1) - 1));
  return 0;
}

static int synchronize(lua_State *L) {
  CHECK(cudaDeviceSynchronize());
  return 0;
}

#define COPY_FIELD(name) (lua_pushnumber(L, properties.name), lua_setfield(L, -2, #name))

static int getDeviceProperties(lua_State *L) {
  struct cudaDeviceProp properties;
  CHECK(cudaGetDeviceProperties(&properties, luaL_checkinteger(L, 1) - 1));
  lua_newtable(L);
  lua_pushstring(L, properties.name);
  lua_setfield(L, -2, "name");
  COPY_FIELD(major);
  COPY_FIELD(minor);
  COPY_FIELD(multiProcessorCount);
  COPY_FIELD(totalGlobalMem);
  COPY_FIELD(warpSize);
  /* OLD INTERFACE: CUDA 13 has none of these five. */
  COPY_FIELD(clockRate);
  COPY_FIELD(computeMode);
  COPY_FIELD(deviceOverlap);
  COPY_FIELD(kernelExecTimeoutEnabled);
  COPY_FIELD(maxTexture1DLinear);
  return 1;
}

/* Takes an address or a tensor. */
static int isManaged(lua_State *L) {
  struct cudaPointerAttributes attributes;
  void *address = lua_isnumber(L, 1) ? (void *)(size_t)lua_tonumber(L, 1)
                                     : luaT_checktensor(L, 1)->data;
  CHECK(cudaPointerGetAttributes(&attributes, address));
  /* OLD INTERFACE: CUDA 11 dropped this field. */
  lua_pushboolean(L, attributes.isManaged);
  return 1;
}

static void *allocateManaged(size_t bytes) {
  void *data;
  THCudaCheck(cudaMallocManaged(&data, bytes, cudaMemAttachGlobal));
  return data;
}

/* A FloatTensor in managed memory. */
static int createCudaUVATensor(lua_State *L) {
  static THBackend managed;
  long size[TH_MAX_DIM];
  int dim = luaT_checksizes(L, 1, size);
  managed = THCpu;
  managed.allocate = allocateManaged;
  managed.release = THCuda.release;
  luaT_catcherrors(L);
  luaT_pushtensor(L, THTensor_new(&managed, TH_FLOAT, dim, size));
  return 1;
}

int luaopen_libcutorch(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"getDeviceCount", getDeviceCount}, {"getDevice", getDevice}, {"setDevice", setDevice},
      {"synchronize", synchronize}, {"getDeviceProperties", getDeviceProperties},
      {"isManaged", isManaged}, {"createCudaUVATensor", createCudaUVATensor}, {0, 0}};
  luaT_catcherrors(L);
  THCudaInit();
  for (THType type = TH_FLOAT; type <= TH_HALF; type++) luaT_newtensortype(L, &THCuda, type);
  luaL_register(L, "cutorch", functions);
  return 1;
}
