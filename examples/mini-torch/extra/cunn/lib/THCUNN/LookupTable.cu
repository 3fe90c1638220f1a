#include "THCUNN.h"
#include "THC.h"
#include "THCAtomics.cuh"

// One warp for each column, taking 32 indices at a time. Atomics only where a row repeats.
template <class T>
__global__ void accumulateRows(T *gradWeight, const T *gradOutput, const long *indices, long count) {
  int lane = threadIdx.x;
  long columns = gridDim.x, column = blockIdx.x;
  for (long start = 0; start < count; start += 32) {
    long i = start + lane;
    // Spare lanes stay for the shuffles, each with a row that nobody else has.
    int row = i < count ? indices[i] - 1 : -1 - lane;
    bool repeated = false;
    // OLD INTERFACE: from sm_70 only __shfl_sync and __any_sync exist.
    for (int step = 1; step < 32; step++) repeated |= __shfl(row, (lane + step) % 32) == row;
    bool contended = __any(repeated);
    if (i < count) {
      T *target = gradWeight + row * columns + column;
      if (contended) atomicAdd(target, gradOutput[i * columns + column]);
      else *target += gradOutput[i * columns + column];
    }
    __syncthreads();
  }
}

int THCUNN_LookupTable_accGradParameters(lua_State *L) {
  THTensor *given = luaT_checktensor(L, 1), *gradWeight = luaT_checktensor(L, 3);
  THTensor *gradOutput = luaT_checklike(L, 2, gradWeight);
  THTensor *indices = luaT_pushtensor(L, THTensor_new(&THCuda, TH_LONG, 1, &given->count));
  THTensor_copy(indices, given);
  THC_FOR_REALS(gradWeight, accumulateRows<<<gradWeight->size[1], 32>>>(
                                (T *)gradWeight->data, (const T *)gradOutput->data,
                                (const long *)indices->data, indices->count));
  return 0;
}
