# These are compiled as a user's code is: on onnxruntime's own headers, which scripts/setup.sh fetches.

set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache "$ENV{HOME}/.cache")
endif()
set(release ${cache}/pellucid/src/onnxruntime-1.24.2)
if(NOT EXISTS ${release})
  message(NOTICE "The C++ tests of the C interface are left out: run scripts/setup.sh headers")
  return()
endif()
set(headers ${release}/include/onnxruntime/core)

add_library(custom_operators MODULE custom_operators/custom_operators.cpp)

file(GLOB sources CONFIGURE_DEPENDS conformance/*.cpp)
add_executable(conformance_tests ${sources})
pellucid_unity(conformance_tests)
pellucid_use_precompiled(conformance_tests test_headers)
target_include_directories(conformance_tests PRIVATE ../support)
target_compile_definitions(conformance_tests PRIVATE CUSTOM_OPERATORS="./libcustom_operators.so")
target_link_libraries(conformance_tests PRIVATE pellucid_onnxruntime dep::protozero dep::fmt
                                                GTest::gtest_main)
# Unlike an RPATH, a RUNPATH lets LD_LIBRARY_PATH put the real library in the place of ours.
target_link_options(conformance_tests PRIVATE LINKER:--enable-new-dtags)
add_dependencies(conformance_tests custom_operators)
add_test(NAME c_api COMMAND conformance_tests)

foreach(target custom_operators conformance_tests)
  target_include_directories(${target} SYSTEM PRIVATE ${headers}/session ${headers}/providers/cpu)
  target_compile_options(${target} PRIVATE -O0 -fPIC)
endforeach()
set_target_properties(conformance_tests PROPERTIES POSITION_INDEPENDENT_CODE OFF)
