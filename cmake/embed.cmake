# pellucid_embed(<target> <file>...) compiles text files into a target. For "assets/diff.css" its
# sources include "assets/diff.css.h", which defines the string_view pellucid::assets::kDiffCss.
# The headers are written while configuring, so that linters find them before any build.
function(pellucid_embed target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded/${target})
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    set(constant k)
    string(REGEX MATCHALL "[a-z0-9]+" words ${name})
    foreach(word IN LISTS words)
      string(SUBSTRING ${word} 0 1 initial)
      string(SUBSTRING ${word} 1 -1 rest)
      string(TOUPPER ${initial} initial)
      string(APPEND constant ${initial}${rest})
    endforeach()

    file(READ ${file} text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(CONFIGURE OUTPUT ${folder}/assets/${name}.h @ONLY CONTENT [[
#pragma once

#include <string_view>

namespace pellucid::assets {
inline constexpr std::string_view @constant@ = R"embedded(@text@)embedded";
}
]])
  endforeach()
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
