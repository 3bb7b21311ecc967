set(PELLUCID_DEPS_DIR "" CACHE PATH "A prefix to search for dependencies before the system")

# Unpacks `url` under the build folder, and sets `result` to the folder above `header` there.
# Leaves it as it is when the download fails.
function(pellucid_fetch result name header url sha256)
  set(folder ${PROJECT_BINARY_DIR}/_deps/${name})
  message(STATUS "Fetching ${url}")
  file(DOWNLOAD ${url} ${folder}.tar.gz STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 30)
  list(POP_FRONT status code)
  if(NOT code EQUAL 0)
    message(STATUS "Fetching ${url} - failed: ${status}")
    return()
  endif()
  file(SHA256 ${folder}.tar.gz found)
  if(NOT found STREQUAL sha256)
    message(STATUS "Fetching ${url} - failed: its SHA-256 is ${found}, not ${sha256}")
    return()
  endif()
  file(ARCHIVE_EXTRACT INPUT ${folder}.tar.gz DESTINATION ${folder})
  file(GLOB root ${folder}/*)
  if(EXISTS ${root}/include/${header})
    string(APPEND root /include)
  endif()
  set(${result} ${root} CACHE PATH "Where ${header} is" FORCE)
endfunction()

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
    pellucid_fetch(${folder} ${name} ${arg_HEADER} ${arg_URL} ${arg_SHA256})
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
