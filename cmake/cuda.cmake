# Sets PELLUCID_HAS_CUDA. With it, enables the language and finds cuDNN and cuBLASLt.

set(PELLUCID_HAS_CUDA OFF)
if(NOT PELLUCID_CUDA)
  return()
endif()

function(pellucid_lacks what)
  if(NOT PELLUCID_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "PELLUCID_CUDA is ${PELLUCID_CUDA}, but ${what}.")
  endif()
  message(STATUS "The CUDA module is left out: ${what}")
endfunction()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  pellucid_lacks("no nvcc that works with this compiler is on PATH or in CUDACXX")
  return()
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Each serves the later ones of its major version, and the driver compiles the last for newer ones.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.5)
  pellucid_lacks("nvcc is of version ${CMAKE_CUDA_COMPILER_VERSION}, not 12.5 or later")
  return()
endif()
# CMake knows this flag only from 3.25.2, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})

# NVIDIA's Python packages, such as those that PyTorch brings, are folders of the package `nvidia`.
find_program(PELLUCID_SYSTEM_PYTHON python3)
set(prefixes ${PELLUCID_DEPS_DIR} ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT})
foreach(python IN ITEMS ${Python_EXECUTABLE} ${PELLUCID_SYSTEM_PYTHON})
  # -E undoes the isolation of a build by pip, which hides the packages that the module will run with.
  execute_process(COMMAND ${python} -E -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                  OUTPUT_VARIABLE folders ERROR_QUIET)
  foreach(folder IN LISTS folders)
    list(APPEND prefixes ${folder}/cudnn ${folder}/cu${cuda_major} ${folder}/cublas)
  endforeach()
endforeach()

# Those packages have no link without the version.
find_library(PELLUCID_CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${prefixes} PATH_SUFFIXES lib lib64)
find_library(PELLUCID_CUBLASLT_LIBRARY NAMES libcublasLt.so.${cuda_major} HINTS ${prefixes}
             PATH_SUFFIXES lib lib64)
find_path(PELLUCID_CUDNN_INCLUDE cudnn_graph.h HINTS ${prefixes} PATH_SUFFIXES include)
find_path(PELLUCID_CUBLASLT_INCLUDE cublasLt.h HINTS ${prefixes} PATH_SUFFIXES include)
if(NOT PELLUCID_CUDNN_LIBRARY OR NOT PELLUCID_CUDNN_INCLUDE)
  pellucid_lacks("cuDNN 9 is not in PELLUCID_DEPS_DIR, the toolkit or NVIDIA's Python packages")
elseif(NOT PELLUCID_CUBLASLT_LIBRARY OR NOT PELLUCID_CUBLASLT_INCLUDE)
  pellucid_lacks("cuBLAS is not in PELLUCID_DEPS_DIR, the toolkit or NVIDIA's Python packages")
else()
  set(PELLUCID_HAS_CUDA ON)
  set(PELLUCID_CUDA_INCLUDES ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${PELLUCID_CUDNN_INCLUDE}
                             ${PELLUCID_CUBLASLT_INCLUDE})
endif()
