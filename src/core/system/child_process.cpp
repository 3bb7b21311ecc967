#include "core/system/child_process.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <span>
#include <system_error>

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/fail.h"

namespace pellucid::system {
namespace {

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) bytes.remove_prefix(sent);
  }
}

bool receive_all(int socket, std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t received = recv(socket, bytes.data(), bytes.size(), 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return false;
    if (received > 0) bytes = bytes.subspan(received);
  }
  return true;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 2> ends{-1, -1};
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    error = posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) close(ends[0]);
  }
  if (error != 0) {
    fail(ErrorKind::kNoSuchFile, "cannot start {}: {}", command[0],
         std::generic_category().message(error));
  }
  socket_ = ends[0];
}

ChildProcess::~ChildProcess() {
  kill(process_, SIGKILL);
  close(socket_);
  waitpid(process_, nullptr, 0);
}

void ChildProcess::send(std::string_view message) const {
  const uint64_t length = message.size();
  send_all(socket_, {reinterpret_cast<const char*>(&length), sizeof(length)});
  send_all(socket_, message);
}

std::optional<std::string> ChildProcess::receive() const {
  uint64_t length = 0;
  if (!receive_all(socket_, {reinterpret_cast<char*>(&length), sizeof(length)})) return {};
  std::string message(length, '\0');
  if (!receive_all(socket_, message)) return {};
  return message;
}

}  // namespace pellucid::system
