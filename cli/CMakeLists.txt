file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_executable(pellucid_cli ${sources})
pellucid_unity(pellucid_cli)
target_link_libraries(pellucid_cli PRIVATE pellucid_tools dep::cli11)
set_target_properties(pellucid_cli PROPERTIES OUTPUT_NAME pellucid
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11 is slow to optimize. At -O0 the linker could take the program's copies of standard templates
# for the whole engine.
target_compile_options(pellucid_cli PRIVATE $<$<CONFIG:Release>:-O1>)

if(SKBUILD)
  install(TARGETS pellucid_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
