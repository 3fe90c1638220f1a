cmake_minimum_required(VERSION 2.8)
project(nn C)

find_package(Torch REQUIRED)
set(CMAKE_C_FLAGS "${CMAKE_C_FLAGS} -std=gnu99")

# Written into the source tree, so a read-only checkout cannot be built in place.
file(READ lib/THNN/THNN.h declarations)
file(WRITE "${CMAKE_SOURCE_DIR}/THNN_h.lua" "return [[\n${declarations}]]\n")

add_torch_package(THNN "lib/THNN/init.c;lib/THNN/spatial.c" "")
target_link_libraries(THNN luaT TH m)
add_torch_package(nn ""
  "init.lua;THNN.lua;THNN_h.lua;Module.lua;layers.lua;spatial.lua;BatchNormalization.lua;test.lua")
