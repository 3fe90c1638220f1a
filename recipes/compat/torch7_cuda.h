/* Forced into every .cu file of cutorch, cunn and the rocks built on them.
 *
 * Each part gives back one thing that a later CUDA release took away. It does nothing
 * where the toolkit still has that thing, or where the sources bring their own. */
#ifndef REBUILD_TORCH7_CUDA_H
#define REBUILD_TORCH7_CUDA_H
#ifdef __CUDACC__

#include <cuda_runtime_api.h>

/* In this order: the warp macros must not see the declarations that the others include. */
#include "half_atomics.h"
#include "legacy_thrust.h"
#include "legacy_warp.h"

#endif
#endif
