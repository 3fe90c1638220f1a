#include "THCUNN.h"

int luaopen_libTHCUNN(lua_State *L) {
  static const luaL_Reg kernels[] = {
      {"SparseLinear_updateOutput", THCUNN_SparseLinear_updateOutput},
      {"LookupTable_accGradParameters", THCUNN_LookupTable_accGradParameters},
      {"SpatialConvolution_updateOutput", THCUNN_SpatialConvolution_updateOutput},
      {"SpatialConvolution_backward", THCUNN_SpatialConvolution_backward},
      {"SpatialBatchNormalization_updateOutput", THCUNN_SpatialBatchNormalization_updateOutput},
      {"SpatialBatchNormalization_backward", THCUNN_SpatialBatchNormalization_backward},
      {"SpatialAveragePooling_updateOutput", THCUNN_SpatialAveragePooling_updateOutput},
      {"SpatialAveragePooling_backward", THCUNN_SpatialAveragePooling_backward},
      {0, 0}};
  lua_newtable(L);
  luaL_register(L, NULL, kernels);
  return 1;
}
