# pellucid_unity(<target>) compiles each folder of a target's sources as one translation unit. Most of
# a file's time goes in headers and templates that its neighbours need too. So file-local names must
# differ within a folder.
function(pellucid_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PELLUCID_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()
