# libpellucid_cuda.so, which the engine loads when it is asked for a GPU. It links none of the engine.

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(pellucid_cuda_calls OBJECT ${sources})
target_include_directories(pellucid_cuda_calls PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                      ${PROJECT_SOURCE_DIR}/src)
target_include_directories(pellucid_cuda_calls SYSTEM PUBLIC ${PELLUCID_CUDA_INCLUDES})

add_library(pellucid_cuda MODULE launch.cu)
set_target_properties(pellucid_cuda PROPERTIES
  # The project's warnings are g++'s, and nvcc has its own.
  COMPILE_OPTIONS "--expt-relaxed-constexpr;$<$<BOOL:${PELLUCID_WERROR}>:-Werror=all-warnings>"
  CUDA_STANDARD 20
  CUDA_VISIBILITY_PRESET hidden
  CUDA_RUNTIME_LIBRARY Static
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  # Installed by pip, it looks first in NVIDIA's packages beside it. Then where the build found them.
  INSTALL_RPATH "$ORIGIN/../nvidia/cudnn/lib;$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cublas/lib"
  INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(pellucid_cuda PRIVATE pellucid_cuda_calls ${PELLUCID_CUDNN_LIBRARY}
                                            ${PELLUCID_CUBLASLT_LIBRARY})
target_link_options(pellucid_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS pellucid_cuda LIBRARY DESTINATION pellucid)
else()
  install(TARGETS pellucid_cuda LIBRARY DESTINATION lib/pellucid OPTIONAL)
endif()
