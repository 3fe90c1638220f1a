/* The CPU kernels. layers.lua has checked shapes and indices. */
#include "luaT.h"
#include "THNN.h"

#define get THTensor_get

int THNN_SparseLinear_updateOutput(lua_State *L) {
  THTensor *entries = luaT_checktensor(L, 1), *output = luaT_checklike(L, 2, entries);
  THTensor *weight = luaT_checklike(L, 3, entries), *bias = luaT_checklike(L, 4, entries);
  long outputs = weight->size[0], inputs = weight->size[1];
  for (long i = 0; i < output->count; i++) THTensor_set(output, i, get(bias, i % outputs));
  for (long e = 0; e < entries->count; e += 3) {
    long row = (get(entries, e) - 1) * outputs, column = get(entries, e + 1) - 1;
    for (long o = 0; o < outputs; o++)
      THTensor_set(output, row + o,
                   get(output, row + o) + get(entries, e + 2) * get(weight, o * inputs + column));
  }
  return 0;
}

int THNN_LookupTable_accGradParameters(lua_State *L) {
  THTensor *gradWeight = luaT_checktensor(L, 3);
  THTensor *indices = luaT_checktensor(L, 1), *gradOutput = luaT_checklike(L, 2, gradWeight);
  long columns = gradWeight->size[1], padding = luaL_checkinteger(L, 4);
  for (long i = 0; i < gradOutput->count; i++) {
    long row = get(indices, i / columns), at = (row - 1) * columns + i % columns;
    if (row != padding) THTensor_set(gradWeight, at, get(gradWeight, at) + get(gradOutput, i));
  }
  return 0;
}

int luaopen_libTHNN(lua_State *L) {
  static const luaL_Reg kernels[] = {
      {"SparseLinear_updateOutput", THNN_SparseLinear_updateOutput},
      {"LookupTable_accGradParameters", THNN_LookupTable_accGradParameters},
      {"SpatialConvolution_updateOutput", THNN_SpatialConvolution_updateOutput},
      {"SpatialConvolution_backward", THNN_SpatialConvolution_backward},
      {"SpatialBatchNormalization_updateOutput", THNN_SpatialBatchNormalization_updateOutput},
      {"SpatialBatchNormalization_backward", THNN_SpatialBatchNormalization_backward},
      {"SpatialAveragePooling_updateOutput", THNN_SpatialAveragePooling_updateOutput},
      {"SpatialAveragePooling_backward", THNN_SpatialAveragePooling_backward},
      {0, 0}};
  lua_newtable(L);
  luaL_register(L, NULL, kernels);
  return 1;
}
