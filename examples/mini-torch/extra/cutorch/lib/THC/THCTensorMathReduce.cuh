// Reductions. The including file supplies toDouble, and operator> for half.
#include <thrust/pair.h>

// One warp. All of its lanes reach the shuffles.
template <class T, class Transform>
__global__ void sumAll(double *result, const T *data, long count, Transform transform) {
  double total = 0;
  for (long i = threadIdx.x; i < count; i += warpSize) total += transform(toDouble(data[i]));
  // OLD INTERFACE: from sm_70 only __shfl_xor_sync exists.
  for (int distance = 16; distance; distance /= 2) total += __shfl_xor(total, distance);
  if (threadIdx.x == 0) *result = total;
}

// One thread for each slice.
template <class K, class I>
__global__ void maxWithIndex(K *values, I *indices, const K *data, THSlices s) {
  long slice = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (slice >= s.outer * s.inner) return;
  data += slice / s.inner * s.length * s.inner + slice % s.inner;
  thrust::pair<K, I> best(data[0], 1);
  for (I i = 1; i < s.length; i++) {
    K value = data[i * s.inner];
    // OLD INTERFACE: once make_pair forwards, explicit types no longer bind an lvalue.
    if (value > best.first || isnan(toDouble(value))) best = thrust::make_pair<K, I>(value, i + 1);
  }
  values[slice] = best.first;
  indices[slice] = best.second;
}
