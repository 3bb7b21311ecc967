include(${PROJECT_SOURCE_DIR}/cmake/googletest.cmake)

add_subdirectory(gpu/simulator)

pellucid_precompiled_headers(test_headers gtest/gtest.h)
target_link_libraries(test_headers PRIVATE GTest::gtest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(pellucid_test_support STATIC ${support_sources})
pellucid_unity(pellucid_test_support)
pellucid_use_precompiled(pellucid_test_support test_headers)
target_include_directories(pellucid_test_support PUBLIC .)
target_link_libraries(pellucid_test_support PUBLIC pellucid_graph GTest::gtest)

# One program for each layer: <layer>_tests, from the folder of that name.
foreach(layer core graph cache formats ops passes profile runtime cpu gpu session tools)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    string(REPLACE gpu gpu_lowering library pellucid_${layer})
    add_executable(${layer}_tests ${sources})
    pellucid_unity(${layer}_tests)
    pellucid_use_precompiled(${layer}_tests test_headers)
    target_link_libraries(${layer}_tests PRIVATE ${library} pellucid_test_support
                                                 dep::protozero GTest::gtest_main)
    if(NOT layer STREQUAL cpu)
      add_test(NAME ${layer} COMMAND ${layer}_tests)
    endif()
  endif()
endforeach()

add_subdirectory(c_api)

# The kernels' tests take longest, so they run in parts side by side.
function(pellucid_sharded_test name)
  foreach(shard RANGE 7)
    add_test(NAME ${name}_${shard} ${ARGN})
    set_tests_properties(${name}_${shard} PROPERTIES
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=8;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

pellucid_sharded_test(cpu COMMAND cpu_tests)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(without_avx CONFIGURATIONS emulated COMMAND qemu-x86_64 -cpu Nehalem -L /usr/x86_64-linux-gnu)
  add_test(NAME core_without_avx ${without_avx} $<TARGET_FILE:core_tests>)
  pellucid_sharded_test(cpu_without_avx ${without_avx} $<TARGET_FILE:cpu_tests>)
elseif(CMAKE_CROSSCOMPILING)
  add_test(NAME cpu_dotprod COMMAND qemu-aarch64 -cpu cortex-a76 -L /usr/aarch64-linux-gnu
                                    $<TARGET_FILE:cpu_tests> --gtest_filter=*/dotprod)
  set_tests_properties(cpu_dotprod PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
endif()
target_link_libraries(cpu_tests PRIVATE pellucid_passes)
target_link_libraries(gpu_tests PRIVATE pellucid_simulator pellucid_cpu pellucid_passes)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The compiler says what each set of kernels may use, by the macros that its flags add.
  function(list_macros result)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${ARGN} -dM -E -x c++ /dev/null
                    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "__[A-Z0-9_]+ " macros "${text}")
    set(${result} ${macros} PARENT_SCOPE)
  endfunction()
  list_macros(always -march=x86-64)
  foreach(name baseline avx2 avxvnni avx512 avx512vnni)
    get_property(flags GLOBAL PROPERTY PELLUCID_FLAGS_${name})
    list_macros(added ${flags})
    list(REMOVE_ITEM added ${always})
    list(JOIN added "" added)
    string(APPEND allowed "{\"${name}\", \"${added}\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT allowed_features.inc CONTENT "${allowed}")
  set_source_files_properties(cpu/instruction_sets_test.cpp PROPERTIES
                              INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endif()

# Optimizing the tests' own code would cost more time than it saves.
get_directory_property(test_targets BUILDSYSTEM_TARGETS)
foreach(target IN LISTS test_targets)
  # A precompiled header serves a library and a program only if both have the same kind of code.
  target_compile_options(${target} PRIVATE -O0 -fPIC)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endforeach()
