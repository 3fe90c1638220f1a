include(cmake/era.cmake)

cuda_add_library(THCUNN MODULE init.c LookupTable.cu SparseLinear.cu Spatial.cu)
target_link_libraries(THCUNN THC luaT TH ${CUDA_cusparse_LIBRARY})

install(TARGETS THCUNN LIBRARY DESTINATION "${Torch_INSTALL_LUA_CPATH_SUBDIR}")
install(FILES THCUNN.h DESTINATION include/THCUNN) # outside luarocks' manifest
