#include "THC.h"
#include <thrust/functional.h>

// Shares its name with a field that cudaDeviceProp lost, so no macro may take that name.
// One thread; among equally frequent values the smallest wins.
template <class T, class Weights>
__global__ void computeMode(T *value, long *index, const T *data, long count, Weights weights) {
  long best = 0, most = 0;
  for (long i = 0; i < count; i++) {
    long equals = 0;
    for (long j = 0; j < count; j++)
      if (data[j] == data[i]) equals += weights[j];
    if (equals > most || (equals == most && data[i] < data[best])) best = i, most = equals;
  }
  *value = data[best];
  *index = best + 1;
}

void THC_mode(THTensor *values, THTensor *indices, const THTensor *t) {
  // OLD INTERFACE: used without <thrust/iterator/constant_iterator.h>.
  thrust::constant_iterator<int> ones(1);
  THC_FOR_REALS(t, computeMode<<<1, 1>>>((T *)values->data, (long *)indices->data,
                                         (const T *)t->data, t->count, ones));
}
