cmake_minimum_required(VERSION 3.10)
project(square C CXX)

find_package(CUDA REQUIRED)
cuda_select_nvcc_arch_flags(arch_flags $ENV{TORCH_CUDA_ARCH_LIST})
list(APPEND CUDA_NVCC_FLAGS ${arch_flags})

include_directories(${LUA_INCDIR})
cuda_add_library(square MODULE square.cu)
install(TARGETS square LIBRARY DESTINATION ${LIBDIR})
