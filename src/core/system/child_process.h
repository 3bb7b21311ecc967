#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pellucid::system {

/// Another program, with which this one exchanges messages over its standard input. Each is eight
/// bytes of length, then the content. Its standard output is dropped.
class ChildProcess {
 public:
  /// Looks for the program on the PATH. Throws kNoSuchFile if it cannot be started.
  explicit ChildProcess(std::vector<std::string> command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Ends it.
  ~ChildProcess();

  /// If it has ended, the next receive() tells.
  void send(std::string_view message) const;
  /// Nothing once it has ended.
  std::optional<std::string> receive() const;

 private:
  int process_ = 0;
  int socket_ = -1;
};

}  // namespace pellucid::system
