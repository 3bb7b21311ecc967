# The Python extension links the table too, since libraries of custom operators call it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /library/exports.cpp$)
add_library(pellucid_c_api STATIC ${sources})
pellucid_unity(pellucid_c_api)
pellucid_use_precompiled(pellucid_c_api pellucid_headers)
target_include_directories(pellucid_c_api PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pellucid_c_api PUBLIC pellucid_session PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(pellucid_c_api PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(pellucid_c_api PROPERTIES OPTIMIZE_DEPENDENCIES ON)

# A program demands the symbol version of the very release that it was linked to. The loader is
# content, and silent, if the library names that version and gives its symbols none.
set(versions "")
foreach(minor RANGE 40)
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "${versions}")

set(folder ${PROJECT_BINARY_DIR}/onnxruntime)
add_library(pellucid_onnxruntime SHARED library/exports.cpp)
target_link_libraries(pellucid_onnxruntime PRIVATE pellucid_c_api)
# It is never unloaded, since the pool's threads outlive the sessions.
target_link_options(pellucid_onnxruntime PRIVATE LINKER:--version-script=${version_script}
                    LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(pellucid_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${version_script})

# Before 1.19 a program asked for the release by the file's name too.
set(old_names "")
foreach(minor RANGE 18)
  foreach(patch RANGE 3)
    set(name ${folder}/libonnxruntime.so.1.${minor}.${patch})
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK libonnxruntime.so.1 ${name} SYMBOLIC)
    list(APPEND old_names ${name})
  endforeach()
endforeach()

if(SKBUILD)
  install(TARGETS pellucid_onnxruntime LIBRARY DESTINATION pellucid/capi NAMELINK_SKIP)
else()
  # In a folder of its own, so that installing Pellucid switches no program unasked.
  include(GNUInstallDirs)
  install(TARGETS pellucid_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/pellucid)
  install(FILES ${old_names} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pellucid)
endif()
