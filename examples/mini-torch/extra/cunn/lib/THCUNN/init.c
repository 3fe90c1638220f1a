#include "THCUNN.h"

int luaopen_libTHCUNN(lua_State *L) {
  static const luaL_Reg kernels[] = {
      {"SparseLinear_updateOutput", THCUNN_SparseLinear_updateOutput},
      {"LookupTable_accGradParameters", THCUNN_LookupTable_accGradParameters}, {0, 0}};
  lua_newtable(L);
  luaL_register(L, NULL, kernels);
  return 1;
}
