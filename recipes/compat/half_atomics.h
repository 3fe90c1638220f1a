/* From CUDA 10 the toolkit declares atomicAdd(__half *, __half), and THCAtomics.cuh declares
 * it again with another return type. The toolkit's moves aside and comes back as a template:
 * THC's own then wins without a clash, and a fork that deleted THC's still finds one. */
#ifndef REBUILD_HALF_ATOMICS_H
#define REBUILD_HALF_ATOMICS_H
#if CUDART_VERSION >= 10000

#define atomicAdd rebuild_toolkit_atomicAdd
#include <cuda_fp16.h>
#undef atomicAdd

namespace rebuild_compat {
template <class T> struct if_half {};
template <> struct if_half<__half> { typedef __half type; };
template <> struct if_half<__half2> { typedef __half2 type; };
}

template <class Half>
static __device__ inline Half atomicAdd(Half *address,
                                        typename rebuild_compat::if_half<Half>::type value) {
  return rebuild_toolkit_atomicAdd(address, value);
}

#endif
#endif
