# One static library for each folder. A layer may include only the layers that it links.
function(pellucid_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.h)
  add_library(pellucid_${name} STATIC ${sources})
  set_target_properties(pellucid_${name} PROPERTIES LINKER_LANGUAGE CXX OPTIMIZE_DEPENDENCIES ON)
  list(TRANSFORM layer_USES PREPEND pellucid_)
  target_link_libraries(pellucid_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()

pellucid_layer(core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(pellucid_core PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(pellucid_core PUBLIC dep::fmt)

pellucid_layer(graph USES core)
pellucid_layer(formats USES graph PRIVATE dep::protozero)
pellucid_layer(ops USES graph)
pellucid_layer(dialects USES ops)
pellucid_layer(passes USES ops)
pellucid_layer(profile USES core PRIVATE dep::rapidjson)
pellucid_layer(device USES core)
pellucid_layer(runtime USES ops profile device)
pellucid_layer(cpu USES runtime)
pellucid_layer(gpu USES runtime)
pellucid_layer(session USES formats dialects passes cpu gpu)
pellucid_layer(analysis USES session)
pellucid_layer(report USES analysis)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
file(GLOB report_assets CONFIGURE_DEPENDS report/assets/*.css report/assets/*.js)
pellucid_embed(pellucid_report ${report_assets})

add_subdirectory(cpu/kernels)
if(PELLUCID_HAS_CUDA)
  add_subdirectory(cuda)
endif()
set_source_files_properties(session/version.cpp PROPERTIES COMPILE_DEFINITIONS
                            PELLUCID_VERSION="${PROJECT_VERSION}")

# What a program that embeds the engine links: one archive of the layers up to the session. It sees
# the public headers only.
add_library(pellucid_library STATIC)
add_library(pellucid::pellucid ALIAS pellucid_library)
set_target_properties(pellucid_library PROPERTIES OUTPUT_NAME pellucid EXPORT_NAME pellucid
                                                  LINKER_LANGUAGE CXX)
set(parts core graph formats ops dialects passes profile device runtime cpu gpu session)
list(TRANSFORM parts PREPEND pellucid_)
get_directory_property(kernels DIRECTORY cpu/kernels BUILDSYSTEM_TARGETS)
foreach(part IN LISTS parts kernels)
  target_sources(pellucid_library PRIVATE $<TARGET_OBJECTS:${part}>)
  add_dependencies(pellucid_library ${part})
endforeach()
target_include_directories(pellucid_library INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(pellucid_library INTERFACE cxx_std_20)
target_link_libraries(pellucid_library PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
