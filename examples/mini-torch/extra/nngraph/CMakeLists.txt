cmake_minimum_required(VERSION 2.8)
project(nngraph NONE)

find_package(Torch REQUIRED)
add_torch_package(nngraph "" "init.lua;gmodule.lua")
