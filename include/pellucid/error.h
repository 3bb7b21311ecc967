#pragma once

#include <stdexcept>
#include <string>

namespace pellucid {

enum class ErrorKind {
  kInvalidArgument,  ///< The caller gave a wrong name, type, shape or option.
  kNoSuchFile,       ///< A file to read does not exist.
  kInvalidFile,      ///< A file is damaged or in another format.
  kInvalidGraph,     ///< The model parses, but breaks the rules of ONNX.
  kUnsupported,      ///< The model is valid, but Pellucid cannot run it.
  kRuntime,          ///< A node cannot work on the values that reached it.
  kIo,               ///< The system refused to read or write.
};

/// The one exception type of the library. Its message names the file, the node and the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace pellucid
