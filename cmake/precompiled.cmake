# Parsing the standard library takes a fifth of a folder's time, so it is done once. That is left out
# with clang, whose precompiled headers hold paths and times that keep ccache from sharing them.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND PELLUCID_UNITY)
  set(PELLUCID_PRECOMPILES ON)
endif()

# pellucid_precompiled_headers(<target> [<header>...]) compiles the usual headers, and those named.
function(pellucid_precompiled_headers target)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  target_link_libraries(${target} PRIVATE dep::fmt)
  set(headers algorithm array atomic bit charconv chrono cmath cstring filesystem functional map
              memory mutex numeric optional set span string unordered_map unordered_set variant
              vector fmt/core.h ${ARGN})
  list(TRANSFORM headers REPLACE .+ <\\0>)
  if(PELLUCID_PRECOMPILES)
    target_precompile_headers(${target} PRIVATE ${headers})
  endif()
endfunction()

# Both targets must be optimized or both not, and have the same kind of position-independent code.
function(pellucid_use_precompiled target headers)
  if(PELLUCID_PRECOMPILES)
    target_precompile_headers(${target} REUSE_FROM ${headers})
  endif()
endfunction()
