# Stand-in for the old FindCUDA that torch/distro installs into share/cmake/torch, where it
# hides CMake's own. It borrows CMake's and adds only the old one's fault.
set(shadowing_folder "${CMAKE_CURRENT_LIST_DIR}/FindCUDA")
include("${CMAKE_ROOT}/Modules/FindCUDA.cmake")
include("${shadowing_folder}/cublas_device.cmake")
