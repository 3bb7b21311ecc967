#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "tools/run/deviation.h"
#include "tools/verify/run_values.h"

namespace pellucid {

/// The error of each value that two runs have in common, over some samples.
class ErrorGrowth {
 public:
  struct Point {
    /// In the expected run, with the node that computes it.
    std::string value;
    std::string node;
    std::string op_type;
    /// In the other run, with its step's arithmetic.
    std::string other_value;
    Arithmetic arithmetic = Arithmetic::kFloat32;
    /// Whether they were paired by their names, or else by their contents.
    bool by_name = false;
    Deviation deviation;
    /// The nearest points that it is computed from.
    std::vector<size_t> sources;
  };

  /// The first call pairs the values. See pair_values() for `outputs`.
  void add(const RunValues& expected, const RunValues& actual,
           const std::map<std::string, std::string>& outputs);

  int samples() const { return samples_; }
  /// More would only take time, since each needs runs that show every value.
  bool has_enough() const { return samples_ >= 8; }

  /// In the order of the expected run.
  const std::vector<Point>& points() const { return points_; }
  /// The largest error among a point's sources.
  double error_before(const Point& point) const;
  /// The independent error that takes the one before to the point's own; 0 if that is smaller.
  double error_added(const Point& point) const;

 private:
  void choose_points(const RunValues& expected, const RunValues& actual,
                     const std::map<std::string, std::string>& outputs);

  std::vector<Point> points_;
  int samples_ = 0;
};

}  // namespace pellucid
