include(cmake/era.cmake)

set_source_files_properties(THCTensorRandom.cpp PROPERTIES COMPILE_FLAGS -std=c++11)
cuda_add_library(THC SHARED
  THCGeneral.c THCTensorRandom.cpp THCTensorMath.cu THCTensorMode.cu THCTensorTopK.cu)
cuda_add_cublas_to_target(THC)
target_link_libraries(THC TH ${CUDA_curand_LIBRARY} ${CUDA_cusparse_LIBRARY})
if(DEFINED THC_SO_VERSION)
  set_target_properties(THC PROPERTIES VERSION ${THC_SO_VERSION} SOVERSION ${THC_SO_VERSION})
endif()

# Straight into the prefix: luarocks never learns of these.
install(TARGETS THC LIBRARY DESTINATION "${Torch_INSTALL_LIB}")
install(FILES THC.h THCApply.cuh THCAtomics.cuh THCReduce.cuh THCTensorInfo.cuh
        DESTINATION include/THC)
