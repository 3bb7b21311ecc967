# Fails if objects built for instruction set ISA define a symbol that other code could link to by
# accident, such as an inline function of the standard library, or run code at start-up.
execute_process(COMMAND ${NM} --defined-only --demangle ${OBJECTS} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [A-Zu] [^\n]+" symbols "${listing}")
if(NOT symbols MATCHES "kernels::${ISA}::k(Block|Fast)Kernels")
  message(FATAL_ERROR "The table of kernels is not among the symbols:\n${listing}")
endif()
list(FILTER symbols EXCLUDE REGEX "pellucid::kernels::${ISA}::|personality|__odr_asan")
if(symbols OR listing MATCHES "_GLOBAL__sub_I")
  message(FATAL_ERROR "The ${ISA} kernels have a static initializer or leak: ${symbols}")
endif()
