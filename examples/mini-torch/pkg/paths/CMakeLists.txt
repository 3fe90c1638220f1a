cmake_minimum_required(VERSION 2.8)
project(paths C)

include_directories("${LUA_INCDIR}")
add_library(paths MODULE paths.c)
install(TARGETS paths LIBRARY DESTINATION "${LIBDIR}")
install(FILES init.lua DESTINATION "${LUADIR}/paths")
