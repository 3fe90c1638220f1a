cmake_minimum_required(VERSION 2.8)
cmake_policy(SET CMP0026 OLD) # CMake 4 refuses this
project(torch C)

# The prefix follows the interpreter, whatever tree luarocks was given.
get_filename_component(Torch_INSTALL_PREFIX "${LUA_BINDIR}/.." ABSOLUTE)
# An empty LUA_LIBDIR resolves to the source folder, and the libraries go there without a word.
get_filename_component(Torch_INSTALL_LIB "${LUA_LIBDIR}" ABSOLUTE)
set(Torch_INSTALL_LUA_PATH_SUBDIR "${LUADIR}")
set(Torch_INSTALL_LUA_CPATH_SUBDIR "${LIBDIR}")
include(cmake/TorchPackage.cmake)

set(CMAKE_C_FLAGS "${CMAKE_C_FLAGS} -std=gnu99")
include_directories(lib/TH lib/luaT "${LUA_INCDIR}" "${CMAKE_BINARY_DIR}")

add_library(TH SHARED lib/TH/THTensor.c lib/TH/THTensorMath.c lib/TH/THRandom.c lib/TH/THLapack.c)
target_link_libraries(TH m)
# The system's folder comes first, and the first OpenBLAS found is the only one tried.
list(INSERT CMAKE_LIBRARY_PATH 0 /usr/lib/x86_64-linux-gnu)
find_library(OPENBLAS_LIBRARY openblas)
if(OPENBLAS_LIBRARY)
  include(CheckLibraryExists)
  check_library_exists("${OPENBLAS_LIBRARY}" dgesv_ "" OPENBLAS_LINKS)
endif()
if(OPENBLAS_LINKS)
  message(STATUS "Found a library with LAPACK API. (open)")
  target_compile_definitions(TH PRIVATE USE_LAPACK)
  target_link_libraries(TH "${OPENBLAS_LIBRARY}")
else()
  message(STATUS "No LAPACK: building without it")
endif()

add_library(luaT SHARED lib/luaT/luaT.c)
target_link_libraries(luaT TH)
set_target_properties(TH luaT PROPERTIES VERSION 0 SOVERSION 0)

# The interpreter runs during the build, and must find the installed cwrap by itself.
add_custom_command(OUTPUT TensorMath.c DEPENDS TensorMath.lua
  COMMAND "${LUA}" "${CMAKE_SOURCE_DIR}/TensorMath.lua" "${CMAKE_BINARY_DIR}/TensorMath.c")
configure_file(paths.lua.in paths.lua @ONLY)
add_torch_package(torch "init.c;${CMAKE_BINARY_DIR}/TensorMath.c"
  "init.lua;Tensor.lua;Tester.lua;test.lua;${CMAKE_BINARY_DIR}/paths.lua")
target_link_libraries(torch luaT TH)

# All of this goes straight into the prefix: luarocks never learns of it.
configure_file(cmake/TorchConfig.cmake.in TorchConfig.cmake @ONLY)
install(TARGETS TH luaT EXPORT TorchExports LIBRARY DESTINATION "${Torch_INSTALL_LIB}")
# This hands OpenBLAS's absolute path on to every rock that links TH.
install(EXPORT TorchExports DESTINATION share/cmake/torch)
install(FILES lib/TH/TH.h DESTINATION include/TH)
install(FILES lib/luaT/luaT.h DESTINATION include)
install(FILES "${CMAKE_BINARY_DIR}/TorchConfig.cmake" cmake/TorchPackage.cmake
  DESTINATION share/cmake/torch)
