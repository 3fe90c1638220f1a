# The behaviour since July 2016: silent about architectures. old-era/ replaces this file.
list(APPEND CUDA_NVCC_FLAGS $ENV{TORCH_NVCC_FLAGS})
cuda_select_nvcc_arch_flags(architecture_flags $ENV{TORCH_CUDA_ARCH_LIST})
list(APPEND CUDA_NVCC_FLAGS ${architecture_flags})
