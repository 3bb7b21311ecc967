# A toolchain for the supported architecture that the host is not. Tests run under qemu-user.

if(CMAKE_HOST_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
  set(emulated_cpu max)
else()
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  # A Raspberry Pi 4's core: NEON without later extensions.
  set(emulated_cpu cortex-a72)
endif()

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} -cpu ${emulated_cpu}
                                  -L /usr/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
