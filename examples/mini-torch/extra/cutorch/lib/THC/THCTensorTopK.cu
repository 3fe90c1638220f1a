#include "THC.h"
// Like upstream's generic headers, this names a file that cannot be found from the build folder.
#line 1 "THCTensorTopK.cuh"
#include "THCTensorTopK.cuh"
#line 6 "THCTensorTopK.cu"

void THC_topk(THTensor *values, THTensor *indices, const THTensor *t, int largest) {
  THC_FOR_REALS(t, gatherTopK<<<t->count, THC_BLOCK>>>((T *)values->data, (long *)indices->data,
                                                       values->count, (const T *)t->data,
                                                       t->count, largest != 0));
}
