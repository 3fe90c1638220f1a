/* From sm_70 on, warp shuffles and votes exist only in their _sync forms.
 *
 * Torch7's reductions shuffle with whole warps, which must meet again first: the full mask.
 * It votes inside loops that some lanes have left, where a full mask would wait for ever.
 *
 * Neither gives back lock-step. LookupTable's kernel for few indices needs that, and its padded
 * lanes skip a shuffle, which the full mask forbids; so cunn's recipe never lets it run. */
#ifndef REBUILD_LEGACY_WARP_H
#define REBUILD_LEGACY_WARP_H
#if defined(__CUDA_ARCH__) ? __CUDA_ARCH__ >= 700 : CUDART_VERSION >= 13000

/* libcu++ has a type named __any, which must be parsed before the macro exists. */
#ifdef __has_include
#if __has_include(<cuda/std/type_traits>) && __cplusplus >= 201103L
#include <cuda/std/type_traits>
#endif
#endif

#define __shfl(...) __shfl_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(0xffffffffu, __VA_ARGS__)

#define __all(predicate) __all_sync(__activemask(), predicate)
#define __any(predicate) __any_sync(__activemask(), predicate)
#define __ballot(predicate) __ballot_sync(__activemask(), predicate)

#endif
#endif
