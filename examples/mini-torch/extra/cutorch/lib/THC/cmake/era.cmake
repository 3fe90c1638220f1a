# The behaviour since July 2016. old-era/ replaces this file.
list(APPEND CUDA_NVCC_FLAGS $ENV{TORCH_NVCC_FLAGS})
cuda_select_nvcc_arch_flags(architecture_flags $ENV{TORCH_CUDA_ARCH_LIST})
list(APPEND CUDA_NVCC_FLAGS ${architecture_flags} -DCUDA_HAS_FP16=1)
message(STATUS "CUDA_NVCC_FLAGS: ${CUDA_NVCC_FLAGS}")

set(THC_SO_VERSION 0)
