#pragma once

#include "cpu/integer_weights.h"
#include "cpu/product.h"

namespace pellucid::cpu {

/// Matrix products of bytes, all of one size: a batch of them, or the groups of a convolution.
struct IntegerProducts {
  /// Here `b` counts matrices.
  std::vector<Products::Member> members;

  /// Where A's rows start, from a member's `a` on, and where a row's bytes lie.
  Address a;
  Layout rows;
  Layout depth;
  bool a_is_signed = false;
  Address a_zero_point;

  PackedIntegers b;
  int64_t columns = 0;
  Address c;
  int64_t c_stride = 0;

  // As in kernels::IntegerProduct, by channel. Each may be nowhere.
  Address offsets;
  Address factor;
  Address scales;
  bool scales_repeat = true;
  PlannedEpilogue epilogue;
};

/// A is read in place if its rows are unsigned whole steps; else each task gathers its rows first.
void emit_integer_products(IntegerProducts products, const Target& target);

}  // namespace pellucid::cpu
