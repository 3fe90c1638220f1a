// One thread for each slice, which it sorts by insertion. The indices lie as the keys do.
template <class T, class IndexType, int Dims>
__global__ void sortSlices(TensorInfo<T, IndexType> info, long *indices, long slices, long length,
                           long stride, bool descending) {
  IndexType slice = blockIdx.x * blockDim.x + threadIdx.x;
  if (slice >= slices) return;
  IndexType first = IndexToOffset<T, IndexType, Dims>::get(slice, info);
  T *keys = info.data;
  for (long i = 0; i < length; i++) {
    long at = first + i * stride;
    T key = keys[at];
    for (; at > first && (descending ? keys[at - stride] < key : keys[at - stride] > key); at -= stride) {
      keys[at] = keys[at - stride];
      indices[at] = indices[at - stride];
    }
    keys[at] = key;
    indices[at] = i + 1;
  }
}

template <class T>
static void sortInPlace(THTensor *keys, THTensor *indices, int dim, bool descending) {
#define HANDLE_SORT_CASE(TYPE, DIMS) \
  sortSlices<T, TYPE, DIMS><<<THC_BLOCKS(slices), THC_BLOCK>>>( \
      keyInfo, (long *)indices->data, slices, keys->size[dim], keys->stride[dim], descending)
  TensorInfo<T, unsigned int> keyInfo(keys, dim);
  long slices = keys->count / keys->size[dim];
  if (keyInfo.isContiguous()) {
    HANDLE_SORT_CASE(unsigned int, -2);
  } else if (keyInfo.dims == 2) {
    HANDLE_SORT_CASE(unsigned int, 2);
  } else {
    HANDLE_SORT_CASE(unsigned int, -1);
  }
#undef HANDLE_SORT_CASE
}
