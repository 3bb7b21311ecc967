include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# Defines dep::<name>, a static library of SOURCES. Debian's own static libraries are not all
# position-independent, nor built for the other architecture or the sanitizers.
#
# The sources are the folder <name>-<RELEASE> in PELLUCID_DEPS_DIR/src, in the cache that
# scripts/fetch_sources.sh fills, or in the archive at URL. Those in C++ are one translation unit,
# but for the files APART.
function(pellucid_source_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RELEASE;URL;SHA256" "SOURCES;APART;DEFINITIONS")
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  set(release ${name}-${arg_RELEASE})
  list(GET arg_SOURCES 0 first)
  # The last is where an earlier configuration has unpacked the archive.
  find_path(root ${first} NO_CACHE NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
            PATHS ${PELLUCID_DEPS_DIR}/src/${release} ${cache}/pellucid/src/${release}
                  ${PROJECT_BINARY_DIR}/_deps/${release}/${release})
  if(NOT root)
    pellucid_fetch(root ${release} ${arg_URL} ${arg_SHA256})
  endif()
  if(NOT root)
    message(FATAL_ERROR "No sources of ${release} were found or fetched. On Debian 12 run "
                        "scripts/fetch_sources.sh, or unpack ${arg_URL} in PELLUCID_DEPS_DIR/src.")
  endif()

  set(target pellucid_dep_${name})
  list(TRANSFORM arg_SOURCES PREPEND ${root}/)
  list(TRANSFORM arg_APART PREPEND ${root}/)
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(dep::${name} ALIAS ${target})
  target_include_directories(${target} SYSTEM PUBLIC ${root})
  target_compile_definitions(${target} PUBLIC ${arg_DEFINITIONS} PRIVATE NDEBUG)
  # Their warnings and undefined behaviour are not ours to fix. -O1 compiles in less time.
  target_compile_options(${target} PRIVATE -w -fno-sanitize=undefined $<$<CONFIG:Release>:-O1>
                                           -fmacro-prefix-map=${root}=${name})
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden
                        C_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
  if(NOT first MATCHES "\\.c$")
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    set_source_files_properties(${arg_APART} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# Once the archive `target` is built, puts "pellucid_" before each symbol in it that the C libraries
# named after it define. A program can then link its own copies of them as well.
function(pellucid_prefix_symbols target)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE libraries)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${CMAKE_NM} --extern-only --defined-only ${libraries}
            | awk "NF == 3 { print $3, \"pellucid_\" $3 }" > ${target}.renames
    COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${target}.renames $<TARGET_FILE:${target}>)
endfunction()
