# Settings for every target. Nothing here may depend on the building machine's processor.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The time goes in hand-vectorised kernels, so -O3 would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(PELLUCID_CCACHE ccache)
if(PELLUCID_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base folder ccache hashes relative paths, so that all checkouts share their results.
  # The second setting lets it keep what is compiled with a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${PELLUCID_CCACHE})
endif()

# Unity files name their sources by absolute paths, which must not reach the objects.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports these falsely inside std::string, std::vector and std::optional.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-psabi)
  # It takes every source of a unity file for a header.
  add_compile_options($<$<NOT:$<COMPILE_LANGUAGE:C>>:-Wno-subobject-linkage>)
endif()
if(PELLUCID_WERROR)
  add_compile_options(-Werror)
  # clang reports that libstdc++ 12's own stable_sort calls a deprecated function.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endif()

if(PELLUCID_SANITIZE)
  add_compile_options(-fsanitize=${PELLUCID_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PELLUCID_SANITIZE})
endif()
