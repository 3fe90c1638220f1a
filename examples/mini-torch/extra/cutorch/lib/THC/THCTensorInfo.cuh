// What a kernel knows of a tensor's layout.
#ifndef THC_TENSOR_INFO_CUH
#define THC_TENSOR_INFO_CUH
#include "THC.h"

template <typename T, typename IndexType> struct TensorInfo {
  T *data;
  IndexType sizes[TH_MAX_DIM], strides[TH_MAX_DIM];
  int dims;

  // Merges the dimensions that follow each other in memory. With `along`, an index stands for a
  // whole slice along that dimension.
  explicit TensorInfo(const THTensor *t, int along = -1) : data((T *)t->data), dims(0) {
    for (int d = 0; d < t->dim; d++) {
      if (d == along || t->size[d] == 1) continue;
      if (dims == 0 || strides[dims - 1] != t->size[d] * t->stride[d]) sizes[dims++] = 1;
      sizes[dims - 1] *= t->size[d];
      strides[dims - 1] = t->stride[d];
    }
    if (dims == 0) dims = sizes[0] = strides[0] = 1;
  }

  bool isContiguous() const { return dims == 1 && strides[0] == 1; }
};

template <typename T, typename IndexType>
__host__ __device__ IndexType offsetIn(const TensorInfo<T, IndexType> &info, int dims,
                                       IndexType index) {
  IndexType offset = 0;
  for (int d = dims - 1; d >= 0; index /= info.sizes[d--])
    offset += index % info.sizes[d] * info.strides[d];
  return offset;
}

// For a number of dimensions that is known when compiling.
// DELIBERATE FAULT: a negative one that has no code of its own compiles, and gives the offset 0.
template <typename T, typename IndexType, int Dims> struct IndexToOffset {
  static __host__ __device__ IndexType get(IndexType index, const TensorInfo<T, IndexType> &info) {
    return offsetIn(info, Dims, index);
  }
};

// For any number.
template <typename T, typename IndexType> struct IndexToOffset<T, IndexType, -1> {
  static __host__ __device__ IndexType get(IndexType index, const TensorInfo<T, IndexType> &info) {
    return offsetIn(info, info.dims, index);
  }
};

// For a contiguous tensor.
template <typename T, typename IndexType> struct IndexToOffset<T, IndexType, -2> {
  static __host__ __device__ IndexType get(IndexType index, const TensorInfo<T, IndexType> &) {
    return index;
  }
};

// Calls `next` with the arguments, and then the code for this layout. Each of the three is a kernel.
#define THC_BY_LAYOUT(info, dims, next, ...) \
  { \
    if (info.isContiguous()) { next(__VA_ARGS__, -2); } \
    else if (dims == 2) { next(__VA_ARGS__, 2); } \
    else { next(__VA_ARGS__, -1); } \
  }

#endif
