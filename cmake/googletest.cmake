# Defines GTest::gtest and GTest::gtest_main.

if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest REQUIRED)
  return()
endif()

# The host's libraries are for the wrong architecture.
set(PELLUCID_GOOGLETEST_DIR /usr/src/googletest/googletest CACHE PATH "GoogleTest's sources")
if(NOT EXISTS ${PELLUCID_GOOGLETEST_DIR}/src/gtest-all.cc)
  message(FATAL_ERROR "Cross-compiled tests need GoogleTest's sources: install Debian's "
                      "googletest, or set PELLUCID_GOOGLETEST_DIR.")
endif()

add_library(gtest STATIC ${PELLUCID_GOOGLETEST_DIR}/src/gtest-all.cc)
target_include_directories(gtest SYSTEM PUBLIC ${PELLUCID_GOOGLETEST_DIR}/include
                                        PRIVATE ${PELLUCID_GOOGLETEST_DIR})
target_link_libraries(gtest PUBLIC Threads::Threads)
add_library(gtest_main STATIC ${PELLUCID_GOOGLETEST_DIR}/src/gtest_main.cc)
target_link_libraries(gtest_main PUBLIC gtest)
foreach(library gtest gtest_main)
  target_compile_options(${library} PRIVATE -w)
  add_library(GTest::${library} ALIAS ${library})
endforeach()
