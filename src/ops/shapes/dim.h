#pragma once

#include <cstdint>
#include <vector>

namespace pellucid {

/// A size, or an element of a small integer tensor, as far as it is known before a run: a number,
/// a symbol that stands for the same size wherever it appears, or unknown.
class Dim {
 public:
  constexpr Dim() = default;
  constexpr Dim(int64_t number) : kind_(Kind::kNumber), value_(number) {}  // NOLINT(*-explicit-*)
  static constexpr Dim symbol(int64_t id) { return {Kind::kSymbol, id}; }

  constexpr bool is_number() const { return kind_ == Kind::kNumber; }
  constexpr bool is_symbol() const { return kind_ == Kind::kSymbol; }
  constexpr bool is_unknown() const { return kind_ == Kind::kUnknown; }
  constexpr int64_t number() const { return value_; }
  constexpr int64_t symbol_id() const { return value_; }

  /// Whether the two are certain to be equal.
  constexpr bool same_as(Dim other) const {
    return !is_unknown() && kind_ == other.kind_ && value_ == other.value_;
  }
  /// Whether the two are certain to differ.
  constexpr bool differs_from(Dim other) const {
    return is_number() && other.is_number() && value_ != other.value_;
  }

 private:
  enum class Kind { kUnknown, kNumber, kSymbol };
  constexpr Dim(Kind kind, int64_t value) : kind_(kind), value_(value) {}

  Kind kind_ = Kind::kUnknown;
  int64_t value_ = 0;
};

using Dims = std::vector<Dim>;

// Exact for numbers and for identities such as x * 1; unknown otherwise. Overflow throws.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Rounds toward zero. Division by zero throws.
Dim operator/(Dim a, Dim b);

}  // namespace pellucid
