# The dependencies are used as headers or compiled here, so nothing built here needs a library beyond
# the system's. The pinned releases are those of Debian 12, and licenses/ has their terms.

include(${CMAKE_CURRENT_LIST_DIR}/header_library.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/source_library.cmake)

# src/core/fmt_library.cpp instantiates templates that differ between fmt's major versions.
function(pellucid_is_fmt_9 result folder)
  if(EXISTS ${folder}/fmt/core.h)
    file(STRINGS ${folder}/fmt/core.h version REGEX "^#define FMT_VERSION 9[0-9][0-9][0-9][0-9]$")
  endif()
  if(NOT version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

pellucid_header_library(fmt HEADER fmt/format-inl.h PACKAGE libfmt-dev VALIDATOR pellucid_is_fmt_9
  URL https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  SHA256 5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
pellucid_header_library(highway HEADER hwy/highway.h PACKAGE libhwy-dev
  URL https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
  SHA256 566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
pellucid_header_library(protozero HEADER protozero/pbf_reader.hpp PACKAGE libprotozero-dev
  URL https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
  SHA256 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
pellucid_header_library(cli11 HEADER CLI/CLI.hpp PACKAGE libcli11-dev
  URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
  SHA256 26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
pellucid_header_library(rapidjson HEADER rapidjson/reader.h PACKAGE rapidjson-dev
  URL https://github.com/Tencent/rapidjson/archive/refs/tags/v1.1.0.tar.gz
  SHA256 bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e)
pellucid_header_library(xxhash HEADER xxhash.h PACKAGE libxxhash-dev
  URL https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz
  SHA256 3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)

find_package(Threads REQUIRED)

# scripts/fetch_sources.sh names the same releases.
pellucid_source_library(utf8proc RELEASE 2.8.0
  URL https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz
  SHA256 a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc
  DEFINITIONS UTF8PROC_STATIC
  SOURCES utf8proc.c)
# Only what reads a zip archive. minizip is a part of zlib's sources.
pellucid_source_library(zlib RELEASE 1.2.13
  URL https://github.com/madler/zlib/releases/download/v1.2.13/zlib-1.2.13.tar.gz
  SHA256 b3a24de97a8fdbc835b9833169501030b8977031bcb54b3b3ac13740f846ab30
  SOURCES adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c
          contrib/minizip/ioapi.c contrib/minizip/unzip.c)
# The definition renames its namespace, so that a program may link another RE2 as well.
pellucid_source_library(re2 RELEASE 2022-06-01
  URL https://github.com/google/re2/archive/refs/tags/2022-06-01.tar.gz
  SHA256 f89c61410a072e5cbcf8c27e3a778da7d6fd2f2b5b1445cd4f4508bee946ab0f
  DEFINITIONS re2=pellucid_re2
  SOURCES re2/bitstate.cc re2/compile.cc re2/nfa.cc re2/onepass.cc re2/parse.cc re2/perl_groups.cc
          re2/prog.cc re2/re2.cc re2/regexp.cc re2/stringpiece.cc re2/unicode_casefold.cc
          re2/unicode_groups.cc util/rune.cc util/strutil.cc
          # Last, since they leave macros defined.
          re2/simplify.cc re2/tostring.cc re2/dfa.cc
  # Their file-local names clash with those of dfa.cc.
  APART re2/nfa.cc re2/onepass.cc)
