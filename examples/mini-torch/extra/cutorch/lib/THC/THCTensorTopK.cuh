// Each block ranks one element by counting those that come before it.
template <class T>
__global__ void gatherTopK(T *values, long *indices, long k, const T *data, long count,
                           bool largest) {
  // One counter for each warp.
  __shared__ int smem[32];

  // DELIBERATE FAULT: cleared as 32 elements of T, which overruns the array for 8-byte types.
  if (threadIdx.x < 32) reinterpret_cast<T *>(smem)[threadIdx.x] = 0;
  __syncthreads();

  long mine = blockIdx.x;
  T value = data[mine];
  // Lanes past the end leave early, so a vote that waits for the whole warp would hang.
  for (long i = threadIdx.x; i < count; i += blockDim.x) {
    bool before = data[i] == value ? i < mine : (data[i] > value) == largest;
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
    values[rank] = value;
    indices[rank] = mine + 1;
  }
}
