#pragma once

// A processor with memory of its own, as the engine sees it. The CUDA module implements this, and
// depends on nothing else of the engine. Every failure is an Error.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/device/kernels/portable.h"

namespace pellucid::gpu {

struct Work;
class Stream;

/// Of what Device::allocate() gives, and of each value in an arena.
inline constexpr size_t kDeviceAlignment = 256;

/// Work that is ready to run. Several streams may run it at once.
class Routine {
 public:
  virtual ~Routine() = default;

  /// The bytes that it needs at Pointers::workspace.
  virtual size_t workspace_bytes() const = 0;
  /// `stream` is of the same device, and fills in Pointers::fault.
  virtual void enqueue(Stream& stream, const Pointers& at) const = 0;
};

/// Routines with their addresses, which run again for the price of one launch.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void enqueue(Stream& stream) const = 0;
};

/// A queue of work that runs in order, while the host goes on. One thread uses it at a time.
class Stream {
 public:
  /// Waits for its work.
  virtual ~Stream() = default;

  /// Either end may be on the host, where it must be left alone until finish().
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Keeps the routines that `enqueue` gives to this stream, and runs none. Each must have run on
  /// it before. Null if another library has spoilt the recording by waiting for the whole device.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& enqueue) = 0;
  /// Waits for all work, and returns the first fault since the last call.
  virtual IndexFault finish() = 0;

  /// Has the device note the time at which it gets here.
  virtual void mark() = 0;
  /// After finish(): for each mark since the last call, the nanoseconds since the first of them.
  virtual std::vector<int64_t> take_marks() = 0;
};

/// Thread-safe. It outlives all that it makes.
class Device {
 public:
  virtual ~Device() = default;

  /// The product's name, such as "NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;

  /// Not for the host to read. No stream may be using it when it is freed.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  /// Either end may be on the host. Returns when the copy is whole.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Waits for all work on the device, that of other libraries too.
  virtual void wait() = 0;

  /// Null for a Convolution or a GEMM that the libraries cannot do.
  virtual std::shared_ptr<const Routine> prepare(const Work& work) = 0;
  virtual std::unique_ptr<Stream> new_stream() = 0;
};

/// Changes with any declaration in this folder, since a module is built apart from the engine.
inline constexpr int kInterfaceVersion = 2;

/// What a module exports, under the name `pellucid_module`.
struct Module {
  int interface_version = kInterfaceVersion;
  std::unique_ptr<Device> (*open)(int index) = nullptr;
};

}  // namespace pellucid::gpu
