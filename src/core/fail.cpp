#include "core/fail.h"

namespace pellucid {

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void rethrow_in(std::string_view context, const Error& error) {
  fail(error.kind(), "{}: {}", context, error.what());
}

}  // namespace pellucid
