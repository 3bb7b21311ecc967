# One static library for each layer: a folder with its subfolders, but for those in WITHOUT. A layer
# may include only the layers that it links, which scripts/check_layers.py reads from here.
function(pellucid_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "WITHOUT" "USES;PRIVATE")
  string(REPLACE / _ name pellucid_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(layer_WITHOUT)
    list(FILTER sources EXCLUDE REGEX /${folder}/${layer_WITHOUT}/)
  endif()
  add_library(${name} STATIC ${sources})
  pellucid_unity(${name})
  pellucid_use_precompiled(${name} pellucid_headers)
  set_target_properties(${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
  list(TRANSFORM layer_USES REPLACE / _)
  list(TRANSFORM layer_USES PREPEND pellucid_)
  target_link_libraries(${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})

  file(GLOB assets CONFIGURE_DEPENDS ${folder}/assets/*.css ${folder}/assets/*.js ${folder}/assets/*.py)
  if(assets)
    pellucid_embed(${name} ${assets})
  endif()
endfunction()

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

pellucid_precompiled_headers(pellucid_headers)

pellucid_layer(core PRIVATE dep::rapidjson dep::utf8proc Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(pellucid_core PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(pellucid_core PUBLIC dep::fmt)

pellucid_layer(graph USES core)
pellucid_layer(cache USES graph PRIVATE dep::xxhash)
pellucid_layer(ops USES graph PRIVATE dep::re2 dep::utf8proc)
pellucid_layer(formats WITHOUT onnxruntime USES graph PRIVATE dep::protozero dep::zlib)
pellucid_layer(formats/onnxruntime USES ops)
pellucid_layer(passes USES ops)
pellucid_layer(profile USES core PRIVATE dep::rapidjson)
pellucid_layer(gpu/device USES core)
pellucid_layer(runtime USES cache ops profile gpu/device)
pellucid_layer(cpu USES runtime)
pellucid_layer(gpu/lowering USES runtime)
pellucid_layer(session USES formats formats/onnxruntime passes cpu gpu/lowering)

pellucid_layer(tools/render USES session)
pellucid_layer(tools/run USES tools/render)
pellucid_layer(tools/optimize USES tools/run)
pellucid_layer(tools/quantize USES tools/run)
pellucid_layer(tools/show USES tools/run)
pellucid_layer(tools/diff USES tools/show)
pellucid_layer(tools/generate USES tools/run)
pellucid_layer(tools/bench USES tools/generate)
pellucid_layer(tools/profile USES tools/bench)
pellucid_layer(tools/verify USES tools/run)
pellucid_layer(tools/doctor USES tools/profile tools/quantize tools/verify)
add_library(pellucid_tools INTERFACE)
target_link_libraries(pellucid_tools INTERFACE pellucid_tools_optimize pellucid_tools_diff
                                               pellucid_tools_doctor pellucid_tools_quantize)

# These spend their time in the layers below, and -O1 compiles a third faster.
foreach(layer formats_onnxruntime gpu_lowering tools_render tools_run tools_optimize tools_show tools_diff
        tools_generate tools_bench tools_profile tools_doctor tools_quantize)
  target_compile_options(pellucid_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# Plain loops that the compiler makes vectors of, for the least processor that Pellucid runs on.
# Without contraction, an element's bits do not depend on its place in a loop.
file(GLOB loops CONFIGURE_DEPENDS cpu/*/*_loops.cpp)
set(loop_options $<$<CONFIG:Release>:-O3> -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND loop_options -march=x86-64-v2)
endif()
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS "${loop_options}"
                            SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

set_source_files_properties(cache/digest.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
                            SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(kernels)
if(PELLUCID_HAS_CUDA)
  add_subdirectory(gpu/cuda)
endif()
set_source_files_properties(session/version.cpp PROPERTIES COMPILE_DEFINITIONS
                            PELLUCID_VERSION="${PROJECT_VERSION}")

# The cache's entries belong to one build. The program and the libraries of a build share them.
file(GLOB_RECURSE engine CONFIGURE_DEPENDS *.cpp *.h CMakeLists.txt ../include/*.h ../cmake/*)
list(FILTER engine EXCLUDE REGEX "/src/tools/[a-z]+/")
list(JOIN engine "\n" listed)
set(identity ${CMAKE_CURRENT_BINARY_DIR}/build_identity)
file(GENERATE OUTPUT ${identity}.txt CONTENT "${listed}\n")
set(compilation "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} $<CONFIG> ${CMAKE_CXX_FLAGS}")
add_custom_command(OUTPUT ${identity}.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${identity}.cpp -DSOURCES=${identity}.txt
          "-DCOMPILATION=${compilation}" -P ${PROJECT_SOURCE_DIR}/cmake/build_identity.cmake
  DEPENDS ${engine} ${identity}.txt VERBATIM)
target_sources(pellucid_cache PRIVATE ${identity}.cpp)
set_source_files_properties(${identity}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            SKIP_PRECOMPILE_HEADERS ON)

# What a program that embeds the engine links: one archive of the layers up to the session, and of
# the libraries that they use. It sees the public headers only.
add_library(pellucid_library STATIC)
add_library(pellucid::pellucid ALIAS pellucid_library)
set_target_properties(pellucid_library PROPERTIES OUTPUT_NAME pellucid EXPORT_NAME pellucid
                                                  LINKER_LANGUAGE CXX)
set(parts core graph cache ops formats formats_onnxruntime passes profile gpu_device runtime cpu
          gpu_lowering session dep_re2 dep_utf8proc dep_zlib)
list(TRANSFORM parts PREPEND pellucid_)
get_directory_property(kernels DIRECTORY kernels BUILDSYSTEM_TARGETS)
foreach(part IN LISTS parts kernels)
  target_sources(pellucid_library PRIVATE $<TARGET_OBJECTS:${part}>)
  add_dependencies(pellucid_library ${part})
endforeach()
pellucid_prefix_symbols(pellucid_library pellucid_dep_utf8proc pellucid_dep_zlib)
target_include_directories(pellucid_library INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(pellucid_library INTERFACE cxx_std_20)
target_link_libraries(pellucid_library PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
