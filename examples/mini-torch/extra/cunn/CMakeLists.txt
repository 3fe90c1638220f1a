cmake_minimum_required(VERSION 2.8)
project(cunn C CXX)

find_package(Torch REQUIRED)
find_package(CUDA 6.5 REQUIRED)
include_directories("${Torch_INSTALL_INCLUDE}/THC")

# Written into the source tree, so a read-only checkout cannot be built in place.
file(READ lib/THCUNN/THCUNN.h declarations)
file(WRITE "${CMAKE_SOURCE_DIR}/THCUNN_h.lua" "return [[\n${declarations}]]\n")

add_subdirectory(lib/THCUNN)
add_torch_package(cunn "" "init.lua;THCUNN_h.lua;test.lua")
