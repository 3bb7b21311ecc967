#include "bindings/errors.h"

#include <exception>

#include "pellucid/error.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return "InvalidArgument";
    case ErrorKind::kNoSuchFile:
      return "NoSuchFile";
    case ErrorKind::kInvalidFile:
      return "InvalidProtobuf";
    case ErrorKind::kInvalidGraph:
      return "InvalidGraph";
    case ErrorKind::kUnsupported:
      return "Unsupported";
    case ErrorKind::kRuntime:
      return "RuntimeException";
    case ErrorKind::kIo:
      break;
  }
  return "Fail";
}

void set_error(const char* name, const std::exception& error) {
  const nb::object type = nb::module_::import_("pellucid.errors").attr(name);
  PyErr_SetObject(type.ptr(), to_text(error.what()).ptr());
}

}  // namespace

nb::str to_text(std::string_view text) {
  // NOLINTNEXTLINE(*-stringview-data-usage): the size is given.
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_error(class_name(error.kind()), error);
    } catch (const Terminated& error) {
      set_error("Fail", error);
    }
  });
}

}  // namespace pellucid::python
