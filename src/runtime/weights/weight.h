#pragma once

#include <any>
#include <concepts>
#include <functional>
#include <memory>
#include <utility>

#include "pellucid/tensor.h"

namespace pellucid {

/// Names a packed format: a value of the format's own type, with every parameter, other than the
/// weight, that the packed form depends on. Values of different types are never equal.
class FormatKey {
 public:
  FormatKey() = default;

  template <std::equality_comparable Format>
  static FormatKey of(Format format) {
    FormatKey key;
    key.format_ = std::move(format);
    key.equals_ = [](const std::any& own, const std::any& other) {
      const auto* typed = std::any_cast<Format>(&other);
      return typed != nullptr && *typed == *std::any_cast<Format>(&own);
    };
    return key;
  }

  bool operator==(const FormatKey& other) const {
    return equals_ != nullptr && equals_(format_, other.format_);
  }

 private:
  std::any format_;
  bool (*equals_)(const std::any&, const std::any&) = nullptr;
};

/// How to bring a weight into a format.
struct Packing {
  FormatKey format;
  std::function<Tensor(const Tensor& plain)> pack;
  /// The exact inverse, if there is one. It may be called long after planning.
  std::function<void(const Tensor& packed, Tensor& plain)> unpack;
  /// Whether the form lives as long as the weight, and not only as long as a plan uses it.
  bool is_kept = false;
};

/// A handle to a constant. Its copies share one identity, and with it the forms that have been
/// packed from it. Thread-safe.
///
/// Once a large weight has a form that can be unpacked, the handle keeps that form and lets go of
/// the plain elements. They are freed as soon as no tensor from plain() is left.
class Weight {
 public:
  /// No weight at all.
  Weight() = default;
  /// A new identity.
  explicit Weight(Tensor plain);

  explicit operator bool() const { return state_ != nullptr; }
  /// The same for all its copies. Null for no weight.
  const void* identity() const { return state_.get(); }
  ElementType type() const;
  const Shape& shape() const { return shape_; }
  int64_t size() const;
  /// Whether it is large enough for its plain elements ever to be let go.
  bool is_releasable() const;

  /// The same identity under another shape of the same size.
  Weight reshaped(Shape shape) const;

  /// The elements, unpacked if they have been freed. The tensor keeps them and the weight alive.
  Tensor plain() const;
  /// plain() if that takes no unpacking, and otherwise placeholder().
  Tensor peek() const;
  /// A tensor of this type and shape whose data() is null.
  Tensor placeholder() const { return Tensor::view(type(), shape_, nullptr); }

  /// Packs the weight, unless that form is still in use. A form is a weight in its own right.
  Weight packed(Packing packing) const;

 private:
  struct Elements;
  struct State;

  Tensor lend(std::shared_ptr<Elements> elements) const;

  std::shared_ptr<State> state_;
  Shape shape_;
};

}  // namespace pellucid
