include_guard()

set(PELLUCID_DEPS_DIR "" CACHE PATH "A prefix to search for dependencies before the system")

# Unpacks `url` under the build folder, and sets `result` to the one folder in it. Leaves it as it
# is when the download fails.
function(pellucid_fetch result name url sha256)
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
  set(${result} ${root} PARENT_SCOPE)
endfunction()
