#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "pellucid/tensor.h"

namespace pellucid {

/// How far one value is from its reference, over any number of samples, in constant memory. The
/// elements of all samples count as one long vector, and those of a container's items too.
///
/// Where both have a NaN, the same infinity or the same mask value from 1e30 up, the element is
/// left out. Any other NaN or infinity, another shape or another string makes the error infinite.
class Deviation {
 public:
  /// The two may have different numeric types.
  void add(const Tensor& expected, const Tensor& actual);
  Deviation& operator+=(const Deviation& other);

  /// The norm of the difference over the norm of the reference; 0 where they are equal.
  double error() const;
  /// 1 where they are equal, and 0 where the error is infinite.
  double cosine() const;
  /// The share of rows whose largest element is in the same place. Rows lie along the channels of
  /// an image, and otherwise along the last axis longer than 1 that is not the batch. For labels
  /// (integers of 32 or 64 bits, truth values and strings), the share that are equal. None where
  /// there are no such rows.
  std::optional<double> top1() const;
  int64_t rows() const { return rows_; }
  /// Whether a finite element has become a NaN or an infinity.
  bool loses_numbers() const { return loses_numbers_; }
  /// Whether no element has counted yet.
  bool is_empty() const { return elements_ == 0; }

 private:
  void add_items(const Tensor& expected, const Tensor& actual);
  template <typename T>
  void add_numbers(std::span<const T> expected, std::span<const T> actual);
  template <typename T>
  void add_labels(std::span<const T> expected, std::span<const T> actual);
  template <typename T>
  void add_rows(const Shape& shape, std::span<const T> expected, std::span<const T> actual);

  // Sums of squares.
  double of_difference_ = 0;
  double of_expected_ = 0;
  double of_actual_ = 0;
  bool loses_numbers_ = false;
  int64_t elements_ = 0;
  int64_t rows_ = 0;
  int64_t agreeing_rows_ = 0;
};

}  // namespace pellucid
