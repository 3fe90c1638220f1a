// Each block ranks one element of one slice, by counting those that come before it.
// The indices lie as the values do.
template <class T, class IndexType, int Dims>
__global__ void gatherTopK(TensorInfo<T, IndexType> out, long *indices, long k, long outStride,
                           TensorInfo<T, IndexType> in, long count, long inStride, bool largest) {
  // One counter for each warp.
  __shared__ int smem[32];

  // DELIBERATE FAULT: cleared as 32 elements of T, which overruns the array for 8-byte types.
  if (threadIdx.x < 32) reinterpret_cast<T *>(smem)[threadIdx.x] = 0;
  __syncthreads();

  long mine = blockIdx.x;
  const T *data = in.data + IndexToOffset<T, IndexType, Dims>::get(blockIdx.y, in);
  T value = data[mine * inStride];
  // Lanes past the end leave early, so a vote that waits for the whole warp would hang.
  for (long i = threadIdx.x; i < count; i += blockDim.x) {
    T other = data[i * inStride];
    bool before = other == value ? i < mine : (other > value) == largest;
    // OLD INTERFACE: from sm_70 only __ballot_sync exists.
    unsigned votes = __ballot(before);
    // The lowest lane that said yes counts for all who voted with it.
    if (threadIdx.x % 32 + 1 == __ffs(votes)) atomicAdd(&smem[threadIdx.x / 32], __popc(votes));
  }
  __syncthreads();

  if (threadIdx.x != 0) return;
  long rank = 0;
  for (int warp = 0; warp < 32; warp++) rank += smem[warp];
  if (rank < k) {
    long at = IndexToOffset<T, IndexType, Dims>::get(blockIdx.y, out) + rank * outStride;
    out.data[at] = value;
    indices[at] = mine + 1;
  }
}
