add_library(pellucid_simulator OBJECT device_memory.cpp host_work.cpp simulated_device.cpp)
pellucid_unity(pellucid_simulator)
target_include_directories(pellucid_simulator PUBLIC ../.. ${PROJECT_SOURCE_DIR}/include
                                                     ${PROJECT_SOURCE_DIR}/src)

# Modules that stand in for libpellucid_cuda.so: the simulator alone, and beneath the module's own
# code, in the place of NVIDIA's libraries.
add_library(simulated_cuda MODULE module.cpp)
target_link_libraries(simulated_cuda PRIVATE pellucid_simulator)

add_library(simulated_driver MODULE driver.cpp)

if(PELLUCID_HAS_CUDA)
  file(GLOB mocks CONFIGURE_DEPENDS mocks/*.cpp)
  add_library(mocked_cuda MODULE ${mocks})
  target_link_libraries(mocked_cuda PRIVATE pellucid_simulator pellucid_cuda_calls)
  target_link_options(mocked_cuda PRIVATE LINKER:--no-undefined)
endif()
