include(${PROJECT_SOURCE_DIR}/cmake/googletest.cmake)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(pellucid_test_support STATIC ${support_sources})
target_include_directories(pellucid_test_support PUBLIC .)
target_link_libraries(pellucid_test_support PUBLIC pellucid_graph GTest::gtest)

# One program for each layer: <layer>_tests, from the folder of that name.
foreach(layer core graph formats ops passes profile runtime cpu gpu session analysis report)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_link_libraries(${layer}_tests PRIVATE pellucid_${layer} pellucid_test_support
                                                 dep::protozero GTest::gtest_main)
    add_test(NAME ${layer} COMMAND ${layer}_tests)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
      add_test(NAME ${layer}_without_avx CONFIGURATIONS emulated
               COMMAND qemu-x86_64 -cpu Nehalem -L /usr/x86_64-linux-gnu $<TARGET_FILE:${layer}_tests>)
    endif()
  endif()
endforeach()
target_link_libraries(gpu_tests PRIVATE pellucid_simulator pellucid_cpu pellucid_passes)

# Optimizing the tests' own code would cost more time than it saves.
get_directory_property(test_targets BUILDSYSTEM_TARGETS)
foreach(target IN LISTS test_targets)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
