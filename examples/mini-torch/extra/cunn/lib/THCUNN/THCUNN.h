/* The GPU's versions of nn's kernels. nn has checked shapes and indices. */
#include "luaT.h"
#ifdef __cplusplus
extern "C" {
#endif

int THCUNN_SparseLinear_updateOutput(lua_State *L);
int THCUNN_LookupTable_accGradParameters(lua_State *L);
int THCUNN_SpatialConvolution_updateOutput(lua_State *L);
int THCUNN_SpatialConvolution_backward(lua_State *L);
int THCUNN_SpatialBatchNormalization_updateOutput(lua_State *L);
int THCUNN_SpatialBatchNormalization_backward(lua_State *L);
int THCUNN_SpatialAveragePooling_updateOutput(lua_State *L);
int THCUNN_SpatialAveragePooling_backward(lua_State *L);

#ifdef __cplusplus
}
#endif
