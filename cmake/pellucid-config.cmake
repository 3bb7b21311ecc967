# Read by find_package(pellucid). Defines pellucid::pellucid.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/pellucid-targets.cmake)
