# CUDA 10 dropped this library, so whatever links cuBLAS now stops with NOTFOUND.
find_library(CUDA_cublas_device_LIBRARY cublas_device
  PATHS "${CUDA_TOOLKIT_ROOT_DIR}" PATH_SUFFIXES lib64 lib NO_DEFAULT_PATH)
list(APPEND CUDA_CUBLAS_LIBRARIES ${CUDA_cublas_device_LIBRARY})
