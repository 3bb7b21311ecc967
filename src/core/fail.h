#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "pellucid/error.h"

namespace pellucid {

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Throws an Error with a formatted message.
template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(kind, format, fmt::make_format_args(args...));
}

/// Throws `error` again as "<context>: <message>".
[[noreturn]] void rethrow_in(std::string_view context, const Error& error);

}  // namespace pellucid
