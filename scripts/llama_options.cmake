# llama.cpp as a peer in the benchmark: with the kernels for this processor, which ready-made builds
# lack, and without the library for its own programs, which its Python package forces on.
set(GGML_NATIVE ON CACHE BOOL "" FORCE)
set(LLAMA_BUILD_COMMON OFF)
