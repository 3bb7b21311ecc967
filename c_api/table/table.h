#pragma once

// Turns C++ functions into the slots of onnxruntime's table of C functions.

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "c_api/table/status.h"

namespace pellucid::c_api {

/// Where a function hands a new object to its caller, who releases it.
template <typename T>
class Created {
 public:
  explicit Created(T** place) : place_(place) {}

  template <typename... Args>
  void emplace(Args&&... args) const {
    *place_ = std::make_unique<T>(std::forward<Args>(args)...).release();
  }

 private:
  T** place_;
};

/// How a parameter crosses the boundary. References, text and Created are pointers there, and a
/// null one is the caller's mistake.
template <typename T>
struct Parameter {
  using InC = T;
  static constexpr bool kIsRequired = false;
  static T receive(T value) { return value; }
};
template <typename T>
struct Parameter<T&> {
  using InC = T*;
  static constexpr bool kIsRequired = true;
  static T& receive(T* pointer) { return *pointer; }
};
template <>
struct Parameter<std::string_view> {
  using InC = const char*;
  static constexpr bool kIsRequired = true;
  static std::string_view receive(const char* text) { return text; }
};
template <typename T>
struct Parameter<Created<T>> {
  using InC = T**;
  static constexpr bool kIsRequired = true;
  static Created<T> receive(T** place) { return Created<T>(place); }
};

[[noreturn]] void fail_on_null(std::string_view what);
[[noreturn]] void fail_on_null_argument(std::string_view function, int position);

/// A caller's array, which may be null if it is empty.
template <typename T>
std::span<T> array_of(T* first, size_t size) {
  if (first == nullptr && size != 0) fail_on_null("an array");
  return {first, size};
}

/// An entry of a caller's array of pointers.
template <typename T>
T& entry_of(T* pointer) {
  if (pointer == nullptr) fail_on_null("an entry of an array");
  return *pointer;
}
inline const char* text_of(const char* entry) { return &entry_of(entry); }

/// The C function for a lambda that reports failure by throwing. Each copy has its own name.
template <typename Lambda, size_t kCopy, typename Call = decltype(&Lambda::operator())>
struct Guarded;
template <typename Lambda, size_t kCopy, typename... Args>
struct Guarded<Lambda, kCopy, void (Lambda::*)(Args...) const> {
  static inline std::string_view name;

  static OrtStatus* call(typename Parameter<Args>::InC... args) noexcept {
    try {
      int position = 0;
      (require<Args>(args, ++position), ...);
      Lambda{}(Parameter<Args>::receive(args)...);
      return nullptr;
    } catch (...) {
      return status_of_caught();
    }
  }

 private:
  template <typename T>
  static void require(typename Parameter<T>::InC argument, int position) {
    if constexpr (Parameter<T>::kIsRequired) {
      if (argument == nullptr) fail_on_null_argument(name, position);
    }
  }
};

class Table {
 public:
  using Slot = void (*)();
  /// Some bindings copy as many slots as their own release has, whichever version they ask for.
  static constexpr size_t kSize = 640;

  /// Each slot returns NOT_IMPLEMENTED with its name, until it is given something else.
  Table();

  const Slot* slots() const { return slots_.data(); }

  /// For a slot that returns a status.
  template <size_t kCopy = 0, typename Lambda>
  void define(std::string_view name, Lambda /*function*/) {
    Guarded<Lambda, kCopy>::name = name;
    define_plain(name, &Guarded<Lambda, kCopy>::call);
  }

  /// For several such slots that do the same.
  template <size_t kCount, typename Lambda>
  void define_each(const std::string_view (&names)[kCount], Lambda function) {
    [&]<size_t... kCopies>(std::index_sequence<kCopies...>) {
      (define<kCopies>(names[kCopies], function), ...);
    }(std::make_index_sequence<kCount>());
  }

  /// For a slot that returns anything else, and so cannot fail.
  template <typename Result, typename... Args>
  void define_plain(std::string_view name, Result (*function)(Args...) noexcept) {
    at(name) = reinterpret_cast<Slot>(function);
  }

  /// For the slot that releases what Created<T> has made.
  template <typename T>
  void define_release(std::string_view name) {
    define_plain(name, +[](T* object) noexcept { delete object; });
  }

  /// These do nothing and return zero: success for a status, null for a pointer.
  void ignore(std::initializer_list<std::string_view> names);

 private:
  Slot& at(std::string_view name);

  std::array<Slot, kSize> slots_;
};

}  // namespace pellucid::c_api
