/* (entries, output, weight, bias): each entry is a sample, a column and a value. */
int THNN_SparseLinear_updateOutput(lua_State *L);
/* (indices, gradOutput, gradWeight) */
int THNN_LookupTable_accGradParameters(lua_State *L);
