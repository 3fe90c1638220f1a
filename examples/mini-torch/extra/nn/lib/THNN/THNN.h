/* (entries, output, weight, bias): each entry is a sample, a column and a value. */
int THNN_SparseLinear_updateOutput(lua_State *L);
/* (indices, gradOutput, gradWeight, paddingValue) */
int THNN_LookupTable_accGradParameters(lua_State *L);
/* (input, output, weight, bias) and (input, gradOutput, gradInput, weight, gradWeight, gradBias) */
int THNN_SpatialConvolution_updateOutput(lua_State *L);
int THNN_SpatialConvolution_backward(lua_State *L);
int THNN_SpatialBatchNormalization_updateOutput(lua_State *L);
int THNN_SpatialBatchNormalization_backward(lua_State *L);
int THNN_SpatialAveragePooling_updateOutput(lua_State *L);
int THNN_SpatialAveragePooling_backward(lua_State *L);
