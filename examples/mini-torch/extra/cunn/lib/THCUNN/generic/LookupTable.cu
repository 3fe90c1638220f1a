int THCUNN_LookupTable_accGradParameters(lua_State *L) {
  THTensor *given = luaT_checktensor(L, 1), *gradWeight = luaT_checktensor(L, 3);
  THTensor *gradOutput = luaT_checklike(L, 2, gradWeight);
  long numel = given->count, columns = gradWeight->size[1], padding = luaL_checkinteger(L, 4);
  bool scaleGradByFreq = false;
  THTensor *onDevice = luaT_pushtensor(L, THTensor_new(&THCuda, TH_LONG, 1, &numel));
  THTensor_copy(onDevice, given);
  const long *indices = (const long *)onDevice->data;

  // The recipe's edit is anchored on this condition.
  if (numel <= 768 && !scaleGradByFreq) {
    THC_FOR_REALS(gradWeight, accumulateInTurns<<<columns, 32>>>(
        (T *)gradWeight->data, (const T *)gradOutput->data, indices, numel, padding));
    return 0;
  }
  long *order = (long *)luaT_pushtensor(L, THTensor_new(&THCuda, TH_LONG, 1, &numel))->data;
  sortPositions<<<THC_BLOCKS(numel), THC_BLOCK>>>(order, indices, numel);
  THC_FOR_REALS(gradWeight, accumulateRuns<<<THC_BLOCKS(numel * columns), THC_BLOCK>>>(
      (T *)gradWeight->data, (const T *)gradOutput->data, indices, order, numel, columns, padding));
  return 0;
}
