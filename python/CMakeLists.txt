find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp bindings/*.h)
nanobind_add_module(pellucid_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
pellucid_unity(pellucid_python)
target_include_directories(pellucid_python PRIVATE .)
target_link_libraries(pellucid_python PRIVATE pellucid_tools pellucid_c_api Python::NumPy)
if(TARGET nanobind-static)
  # Its warnings are not ours to fix.
  target_compile_options(nanobind-static PRIVATE -w)
endif()

set(package ${PROJECT_BINARY_DIR}/python/pellucid)
set_target_properties(pellucid_python PROPERTIES OUTPUT_NAME _native
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})

add_dependencies(pellucid_python pellucid_onnxruntime)

if(SKBUILD)
  install(TARGETS pellucid_python LIBRARY DESTINATION pellucid)
  if(PELLUCID_HAS_CUDA)
    add_dependencies(pellucid_python pellucid_cuda)
  endif()
else()
  # Links make <build>/python importable, and an edit to a .py file take effect at once.
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/pellucid)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${source} pellucid/*.py pellucid/*.pyi
       pellucid/*.onnx pellucid/py.typed)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package}/${folder})
    file(CREATE_LINK ${source}/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ../../libpellucid_cuda.so ${package}/libpellucid_cuda.so SYMBOLIC)
  file(CREATE_LINK ../../../onnxruntime/libonnxruntime.so.1 ${package}/capi/libonnxruntime.so.1
       SYMBOLIC)
endif()
