# The same sources are built once for each instruction set, into a namespace of its name. A set
# that only adds dot products of integers builds only the folders that gain by them.

file(GLOB all_sources CONFIGURE_DEPENDS table.cpp */*.cpp)
file(GLOB dot_product_sources CONFIGURE_DEPENDS dot_products.cpp blocks/*.cpp integer/*.cpp int16/*.cpp)
file(GLOB float16_sources CONFIGURE_DEPENDS float16/*.cpp)
file(GLOB paired_sources CONFIGURE_DEPENDS paired/*.cpp)
list(REMOVE_ITEM all_sources ${float16_sources} ${paired_sources})
# NEON multiplies no more int16 than floats.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER all_sources EXCLUDE REGEX "/kernels/int16/")
  list(FILTER dot_product_sources EXCLUDE REGEX "/kernels/int16/")
endif()

# `full_set` has the kernels that the set `name` lacks.
function(pellucid_kernels name full_set highway_target)
  if(name STREQUAL full_set)
    add_library(pellucid_kernels_${name} OBJECT ${all_sources})
  elseif(name STREQUAL fp16)
    add_library(pellucid_kernels_${name} OBJECT ${float16_sources})
  else()
    add_library(pellucid_kernels_${name} OBJECT ${dot_product_sources})
  endif()
  if(name STREQUAL avx2)
    target_sources(pellucid_kernels_${name} PRIVATE ${paired_sources})
  endif()
  pellucid_unity(pellucid_kernels_${name})
  target_include_directories(pellucid_kernels_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(pellucid_kernels_${name} PRIVATE dep::highway)
  # Without the last, Highway takes a processor that lacks AES for one that has only SSSE3.
  target_compile_definitions(pellucid_kernels_${name} PRIVATE PELLUCID_ISA=${name}
    PELLUCID_FULL_ISA=${full_set} PELLUCID_HIGHWAY_TARGET=${highway_target}
    HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  # Under clang's sanitizers its assertions would need Highway's library, which is not linked.
  target_compile_definitions(pellucid_kernels_${name} PRIVATE
                             $<$<CXX_COMPILER_ID:Clang>:HWY_IS_DEBUG_BUILD=0>)
  # Optimized in every build type: a shared inline function that was not inlined would be emitted
  # with wide instructions, and the linker might give that copy to everyone.
  target_compile_options(pellucid_kernels_${name} PRIVATE -O2 ${ARGN})
  if(PELLUCID_SANITIZE MATCHES "address")
    # In unrolled loops these checks take minutes to compile. Every access is still checked.
    target_compile_options(pellucid_kernels_${name} PRIVATE -fno-sanitize-address-use-after-scope
                           -fno-sanitize=null,alignment,pointer-overflow,object-size,bounds)
  endif()
  target_sources(pellucid_cpu PRIVATE $<TARGET_OBJECTS:pellucid_kernels_${name}>)
  if(PELLUCID_BUILD_TESTS)
    add_test(NAME cpu_symbols_${name}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${name}
                     "-DOBJECTS=$<TARGET_OBJECTS:pellucid_kernels_${name}>"
                     -P ${PROJECT_SOURCE_DIR}/tests/kernels/kernel_symbols.cmake)
    set_property(GLOBAL PROPERTY PELLUCID_FLAGS_${name} ${ARGN})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # cpu/instruction_sets.cpp checks the processor for every feature that these flags allow.
  pellucid_kernels(baseline baseline HWY_SSE4 -march=x86-64-v2)
  pellucid_kernels(avx2 avx2 HWY_AVX2 -march=x86-64-v3)
  pellucid_kernels(avxvnni avx2 HWY_AVX2 -march=x86-64-v3 -mavxvnni)
  pellucid_kernels(avx512 avx512 HWY_AVX3 -march=x86-64-v4 -mtune=skylake-avx512)
  pellucid_kernels(avx512vnni avx512 HWY_AVX3 -march=x86-64-v4 -mavx512vnni -mtune=icelake-server)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway 1.0 inlines only into code that may use AES. No kernel does, so a Raspberry Pi 4, which
  # lacks it, runs them. g++'s early scheduling spills the accumulators of a tile.
  set(late_scheduling $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  pellucid_kernels(neon neon HWY_NEON -march=armv8-a+crypto ${late_scheduling})
  pellucid_kernels(dotprod neon HWY_NEON -march=armv8.2-a+crypto+dotprod ${late_scheduling})
  # Joins dotprod on a processor that has both.
  pellucid_kernels(fp16 neon HWY_NEON -march=armv8.2-a+crypto+fp16 ${late_scheduling})
else()
  message(FATAL_ERROR "Pellucid supports x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
