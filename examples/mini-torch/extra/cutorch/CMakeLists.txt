cmake_minimum_required(VERSION 2.8)
project(cutorch C CXX)

find_package(Torch REQUIRED)
find_package(CUDA 6.5 REQUIRED)
set(CMAKE_C_FLAGS "-std=c99 -Werror=implicit-function-declaration ${CMAKE_C_FLAGS}")
# Before the prefix, which may hold the headers of an earlier install.
include_directories(BEFORE lib/THC)
include_directories(${CUDA_INCLUDE_DIRS})

add_subdirectory(lib/THC)

# No GPU code here. init.c is compiled last, by the C compiler, out of reach of nvcc's flags.
add_torch_package(cutorch init.c "init.lua;test/test.lua")
target_link_libraries(cutorch THC luaT TH)
