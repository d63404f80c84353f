# Defines ggml-kiln::shared and ggml-kiln::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/ggml-kiln-targets.cmake)
