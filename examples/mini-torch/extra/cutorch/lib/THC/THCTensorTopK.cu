#include "THC.h"
#include "THCTensorInfo.cuh"
// Like upstream's generic headers, this names a file that cannot be found from the build folder.
#line 1 "THCTensorTopK.cuh"
#include "THCTensorTopK.cuh"
#line 7 "THCTensorTopK.cu"
#include "generic/THCTensorSort.cu"
#include "generic/THCTensorTopK.cu"

void THC_topk(THTensor *values, THTensor *indices, const THTensor *t, int dim, int largest) {
  THC_FOR_REALS(t, topk<T>(values, indices, t, dim, largest != 0));
}

void THC_sort(THTensor *values, THTensor *indices, const THTensor *t, int dim, int descending) {
  THTensor_copy(values, t);
  THC_FOR_FLOATS(t, sortInPlace<T>(values, indices, dim, descending != 0));
}
