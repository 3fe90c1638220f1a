# A rock's optional GPU half would fail in an install with no GPU packages.
# A build by hand may bring a toolkit of its own, and may have brought those packages since.
include_guard(GLOBAL)
file(GLOB rebuild_gpu_base "${REBUILD_GPU_BASE}")
macro(find_package)
  if(rebuild_gpu_base OR NOT "${ARGV0}" STREQUAL "CUDA" OR ";${ARGV};" MATCHES ";REQUIRED;")
    _find_package(${ARGV})
  endif()
endmacro()
