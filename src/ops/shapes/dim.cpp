#include "ops/shapes/dim.h"

#include "core/fail.h"

namespace pellucid {
namespace {

[[noreturn]] void fail_overflow(Dim a, char operation, Dim b) {
  fail(ErrorKind::kRuntime, "the size {} {} {} is out of range", a.number(), operation, b.number());
}

}  // namespace

Dim operator+(Dim a, Dim b) {
  if (a.same_as(0)) return b;
  if (b.same_as(0)) return a;
  if (!a.is_number() || !b.is_number()) return {};
  int64_t sum = 0;
  if (__builtin_add_overflow(a.number(), b.number(), &sum)) fail_overflow(a, '+', b);
  return sum;
}

Dim operator-(Dim a, Dim b) {
  if (b.same_as(0)) return a;
  if (a.same_as(b)) return 0;
  if (!a.is_number() || !b.is_number()) return {};
  int64_t difference = 0;
  if (__builtin_sub_overflow(a.number(), b.number(), &difference)) fail_overflow(a, '-', b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  if (a.same_as(1)) return b;
  if (b.same_as(1)) return a;
  if (a.same_as(0) || b.same_as(0)) return 0;
  if (!a.is_number() || !b.is_number()) return {};
  int64_t product = 0;
  if (__builtin_mul_overflow(a.number(), b.number(), &product)) fail_overflow(a, '*', b);
  return product;
}

Dim operator/(Dim a, Dim b) {
  if (b.same_as(1)) return a;
  if (!a.is_number() || !b.is_number()) return {};
  if (b.number() == 0) fail_overflow(a, '/', b);
  if (b.number() == -1) return Dim(0) - a;
  return a.number() / b.number();
}

}  // namespace pellucid
