#include "THC.h"
#include "THCTensorTopK.cuh"

void THC_topk(THTensor *values, THTensor *indices, const THTensor *t, int largest) {
  THC_FOR_REALS(t, gatherTopK<<<t->count, THC_BLOCK>>>((T *)values->data, (long *)indices->data,
                                                       values->count, (const T *)t->data,
                                                       t->count, largest != 0));
}
