# Shared by torch and every rock built on it. Relative destinations mean Torch's prefix.
set(CMAKE_INSTALL_PREFIX "${Torch_INSTALL_PREFIX}")
set(CMAKE_INSTALL_RPATH "${Torch_INSTALL_PREFIX}/lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH TRUE)

# Builds lib<name>.so from the sources, and installs the Lua files under <name>/.
function(add_torch_package name sources lua_files)
  if(sources)
    add_library(${name} MODULE ${sources})
    install(TARGETS ${name} LIBRARY DESTINATION "${Torch_INSTALL_LUA_CPATH_SUBDIR}")
  endif()
  if(lua_files)
    install(FILES ${lua_files} DESTINATION "${Torch_INSTALL_LUA_PATH_SUBDIR}/${name}")
  endif()
endfunction()
