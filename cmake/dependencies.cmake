# The run-time dependencies are used as headers, so nothing built here needs a library beyond the
# system's.

function(pellucid_header_library name header)
  find_path(PELLUCID_${name}_INCLUDE ${header} REQUIRED)
  add_library(pellucid_dep_${name} INTERFACE)
  target_include_directories(pellucid_dep_${name} SYSTEM INTERFACE ${PELLUCID_${name}_INCLUDE})
  add_library(dep::${name} ALIAS pellucid_dep_${name})
endfunction()

pellucid_header_library(fmt fmt/format-inl.h)
pellucid_header_library(highway hwy/highway.h)
pellucid_header_library(protozero protozero/pbf_reader.hpp)
pellucid_header_library(cli11 CLI/CLI.hpp)

find_package(Threads REQUIRED)
