#ifndef THC_ATOMICS_CUH
#define THC_ATOMICS_CUH
#include <cuda_fp16.h>

// OLD INTERFACE: from CUDA 10 the toolkit declares this too, with another return type.
static inline __device__ void atomicAdd(half *address, half value) {
  unsigned *word = (unsigned *)((size_t)address & ~(size_t)3);
  unsigned shift = (size_t)address & 2 ? 16 : 0, seen = *word, expected;
  do {
    expected = seen;
    float total = __half2float(__ushort_as_half(expected >> shift)) + __half2float(value);
    unsigned bits = __half_as_ushort(__float2half(total));
    seen = atomicCAS(word, expected, (expected & ~(0xffffu << shift)) | bits << shift);
  } while (seen != expected);
}

static inline __device__ void atomicAdd(long *address, long value) {
  atomicAdd((unsigned long long *)address, (unsigned long long)value);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
static inline __device__ void atomicAdd(double *address, double value) {
  unsigned long long *word = (unsigned long long *)address, seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __double_as_longlong(__longlong_as_double(expected) + value));
  } while (seen != expected);
}
#endif

#endif
