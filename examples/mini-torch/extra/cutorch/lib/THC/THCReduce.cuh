// Sums along one dimension of a tensor of any layout. One thread for each slice.
#ifndef THC_REDUCE_CUH
#define THC_REDUCE_CUH
#include "THCTensorInfo.cuh"

template <class T, class IndexType, int OutDims, int InDims>
__global__ void sumSlices(TensorInfo<T, IndexType> out, TensorInfo<T, IndexType> in,
                          IndexType slices, IndexType length, IndexType stride) {
  IndexType slice = blockIdx.x * blockDim.x + threadIdx.x;
  if (slice >= slices) return;
  const T *first = in.data + IndexToOffset<T, IndexType, InDims>::get(slice, in);
  T total = 0;
  for (IndexType i = 0; i < length; i++) total += first[i * stride];
  out.data[IndexToOffset<T, IndexType, OutDims>::get(slice, out)] = total;
}

// `out` is always new, and so contiguous.
template <class T> void THC_reduceDim(THTensor *out, const THTensor *in, int dim) {
#define HANDLE_CASE(TYPE, OUT, IN) \
  sumSlices<T, TYPE, OUT, IN><<<THC_BLOCKS(out->count), THC_BLOCK>>>( \
      outInfo, inInfo, out->count, in->size[dim], in->stride[dim]);
#define HANDLE_OUT_CASE(TYPE, OUT, IN) THC_BY_LAYOUT(inInfo, IN, HANDLE_CASE, TYPE, -2)
  TensorInfo<T, unsigned int> outInfo(out), inInfo(in, dim);
  HANDLE_OUT_CASE(unsigned int, outInfo.dims, inInfo.dims);
#undef HANDLE_CASE
#undef HANDLE_OUT_CASE
}

#endif
