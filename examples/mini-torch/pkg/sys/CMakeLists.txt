cmake_minimum_required(VERSION 2.8)
project(sys C)

# The rockspec gives no hint: CMAKE_PREFIX_PATH must come from the environment. CMake would
# also look beside each folder on PATH, and hide a recipe that forgot the variable.
find_package(Torch REQUIRED NO_SYSTEM_ENVIRONMENT_PATH)
add_torch_package(sys sys.c init.lua)
