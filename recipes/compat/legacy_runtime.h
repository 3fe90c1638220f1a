/* Fields that the CUDA runtime's structures lost, for C files. Needs -fms-extensions.
 *
 * Each structure is wrapped in one that has all of its fields and the lost ones. No macro
 * takes a field's name, so a variable or a kernel called computeMode stays what it is.
 * CMake's compiler probes run without the toolkit's headers, and see nothing of this. */
#if !defined(REBUILD_LEGACY_RUNTIME_H) && !defined(__cplusplus) && !defined(__ASSEMBLER__)
#define REBUILD_LEGACY_RUNTIME_H
#if __has_include(<cuda_runtime_api.h>)

#include <cuda_runtime_api.h>

#if CUDART_VERSION >= 11000

struct rebuild_pointer_attributes {
  __extension__ union {
    struct cudaPointerAttributes;
    struct cudaPointerAttributes current;
  };
  int isManaged;
};

static __inline__ cudaError_t rebuild_get_pointer_attributes(
    struct rebuild_pointer_attributes *attributes, const void *pointer) {
  cudaError_t status = cudaPointerGetAttributes(&attributes->current, pointer);
  attributes->isManaged = status == cudaSuccess && attributes->type == cudaMemoryTypeManaged;
  return status;
}

#define cudaPointerAttributes rebuild_pointer_attributes
#define cudaPointerGetAttributes rebuild_get_pointer_attributes

#endif
#if CUDART_VERSION >= 13000

/* THC shares arrays of these with its .cu files, so the size must stay: the lost fields lie
 * over the end of the reserved space. */
struct rebuild_device_properties {
  __extension__ union {
    struct cudaDeviceProp;
    struct cudaDeviceProp current;
    struct {
      char before_lost_fields[sizeof(struct cudaDeviceProp) - 5 * sizeof(int)];
      int clockRate, computeMode, deviceOverlap, kernelExecTimeoutEnabled, maxTexture1DLinear;
    };
  };
};

typedef char rebuild_lost_fields_fit[__builtin_offsetof(struct cudaDeviceProp, reserved) <=
                                             sizeof(struct cudaDeviceProp) - 5 * sizeof(int)
                                         ? 1
                                         : -1];

static __inline__ cudaError_t rebuild_get_device_properties(
    struct rebuild_device_properties *properties, int device) {
  cudaError_t status = cudaGetDeviceProperties(&properties->current, device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&properties->clockRate, cudaDevAttrClockRate, device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&properties->computeMode, cudaDevAttrComputeMode, device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&properties->deviceOverlap, cudaDevAttrGpuOverlap, device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&properties->kernelExecTimeoutEnabled,
                                    cudaDevAttrKernelExecTimeout, device);
  if (status == cudaSuccess)
    status = cudaDeviceGetAttribute(&properties->maxTexture1DLinear,
                                    cudaDevAttrMaxTexture1DLinearWidth, device);
  return status;
}

#undef cudaGetDeviceProperties
#define cudaDeviceProp rebuild_device_properties
#define cudaGetDeviceProperties rebuild_get_device_properties

#endif
#endif
#endif
