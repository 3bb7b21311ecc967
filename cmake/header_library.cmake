include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# Defines dep::<name> from the first copy of HEADER in PELLUCID_DEPS_DIR, on the system, or in the
# archive at URL. The function VALIDATOR may turn a copy down. Without any copy, configuring goes on
# to name every other missing PACKAGE, and then fails.
function(pellucid_header_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;PACKAGE;URL;SHA256;VALIDATOR" "")
  set(folder PELLUCID_${name}_INCLUDE)
  if(arg_VALIDATOR)
    set(validation VALIDATOR ${arg_VALIDATOR})
  endif()
  if(NOT "${PELLUCID_DEPS_DIR}" STREQUAL "${${folder}_SEARCHED}")
    unset(${folder} CACHE)
    set(${folder}_SEARCHED "${PELLUCID_DEPS_DIR}" CACHE INTERNAL "The prefix last searched")
  endif()
  if(PELLUCID_DEPS_DIR)
    find_path(${folder} ${arg_HEADER} ${validation} PATHS ${PELLUCID_DEPS_DIR}
              PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  find_path(${folder} ${arg_HEADER} ${validation})
  if(NOT ${folder})
    pellucid_fetch(root ${name} ${arg_URL} ${arg_SHA256})
    find_path(${folder} ${arg_HEADER} PATHS ${root} PATH_SUFFIXES include NO_DEFAULT_PATH
              NO_CMAKE_FIND_ROOT_PATH)
  endif()

  add_library(pellucid_dep_${name} INTERFACE)
  add_library(dep::${name} ALIAS pellucid_dep_${name})
  if(NOT ${folder})
    message(SEND_ERROR "No usable ${arg_HEADER} was found or fetched. Install Debian 12's "
                       "${arg_PACKAGE}, or copy the headers of ${arg_URL} into "
                       "PELLUCID_DEPS_DIR/include.")
  elseif(CMAKE_CROSSCOMPILING AND ${folder} STREQUAL "/usr/include")
    # The host's C library is in there too, and must not hide the target's.
    target_compile_options(pellucid_dep_${name} INTERFACE -idirafter/usr/include)
  else()
    target_include_directories(pellucid_dep_${name} SYSTEM INTERFACE ${${folder}})
  endif()
endfunction()
