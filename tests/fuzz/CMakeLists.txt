# Each target is a libFuzzer program in the preset `fuzz`. Elsewhere it is only compiled.
function(pellucid_fuzzer name layer)
  if(PELLUCID_SANITIZE MATCHES "fuzzer")
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cpp)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE pellucid_${layer})
endfunction()

pellucid_fuzzer(model session)
target_sources(model_fuzzer PRIVATE model_mutator.cpp)
pellucid_fuzzer(npy formats)
pellucid_fuzzer(trace profile)

if(PELLUCID_SANITIZE MATCHES "fuzzer")
  # Comparisons are slow to trace, and only the readers compare with constants worth finding.
  target_compile_options(pellucid_formats PRIVATE -fsanitize-coverage=trace-cmp)
  target_compile_options(pellucid_profile PRIVATE -fsanitize-coverage=trace-cmp)
  foreach(layer core profile)
    target_compile_options(pellucid_${layer} PRIVATE
                           -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/ignored.txt)
  endforeach()
endif()
