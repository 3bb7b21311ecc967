#pragma once

#include <cstddef>
#include <functional>

#include "core/tensor/element_types.h"
#include "core/threads/thread_pool.h"
#include "runtime/plan/layout.h"

namespace pellucid {

namespace gpu {
class Stream;
}

/// A place in one of a plan's buffers. It becomes a pointer only during a run.
struct Address {
  static constexpr int kNowhere = -1;

  int buffer = kNowhere;
  int64_t byte_offset = 0;

  bool operator==(const Address&) const = default;
};

/// A planned value: what it holds, and where each element will lie.
struct Operand : Layout {
  ElementType type = ElementType::kUndefined;
  Address address;

  bool operator==(const Operand&) const = default;

  /// The same memory, seen through `layout` from `offset` elements further on.
  Operand viewed(Layout layout, int64_t offset = 0) const {
    const int64_t bytes = offset * (bits_of(type) / 8);
    return {std::move(layout), type, {address.buffer, address.byte_offset + bytes}};
  }
};

/// What an action sees of the run in progress.
struct Frame {
  std::byte* const* buffers = nullptr;
  Threads threads{};
  /// Where actions queue their work for a device.
  gpu::Stream* stream = nullptr;

  /// Null for an address that is nowhere.
  template <typename T = float>
  T* at(Address address) const {
    if (address.buffer == Address::kNowhere) return nullptr;
    return reinterpret_cast<T*>(buffers[address.buffer] + address.byte_offset);
  }
};

/// Work whose every decision has been made. Several runs may call it at once.
using Action = std::function<void(const Frame&)>;

}  // namespace pellucid
