cmake_minimum_required(VERSION 2.8)
project(image C)

find_package(Torch REQUIRED)
add_torch_package(image "" init.lua)

# A missing library costs its format, not the build.
foreach(format JPEG PNG)
  find_package(${format})
  string(TOLOWER ${format} name)
  if(${format}_FOUND)
    include_directories(${${format}_INCLUDE_DIRS})
    add_torch_package(${name} ${name}.c "")
    target_link_libraries(${name} ${${format}_LIBRARIES})
  else()
    message(WARNING "No ${format} library: image will lack that format")
  endif()
endforeach()
