// Trilu, which writes each element once.

#include <algorithm>
#include <cstring>

#include "cpu/indexing/indexing.h"
#include "cpu/typed/typed.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {

bool lower_trilu(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  if (!kRunnableTypes.kSet.contains(builder.fact(node.inputs[0]).type) ||
      !is_worth_a_loop(node.outputs[0], target)) {
    return false;
  }
  const Operand x = target.row_major_input(node.inputs[0]);
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t columns = x.shape.back();
  builder.emit([rows, columns, all_rows = x.size() / columns, width = bits_of(x.type) / 8,
                input = x.address,
                k = node.has_input(1) ? builder.input(node.inputs[1]) : Operand{},
                output = builder.output(node.outputs[0], row_major(x.rank())).address,
                upper = attribute<bool>(node, "upper")](const Frame& frame) {
    const int64_t diagonal =
        k.type == ElementType::kUndefined ? 0 : std::clamp(index_at(frame, k, 0), -rows, columns);
    // The upper triangle starts on the diagonal, and the lower one ends after it.
    const int64_t first_edge = diagonal + (upper ? 0 : 1);
    const auto write_rows = [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t left = std::clamp<int64_t>(row % rows + first_edge, 0, columns) * width;
        const int64_t right = columns * width - left;
        const std::byte* from = frame.at<std::byte>(input) + row * columns * width;
        std::byte* to = frame.at<std::byte>(output) + row * columns * width;
        if (upper) {
          std::memset(to, 0, left);
          std::memcpy(to + left, from + left, right);
        } else {
          std::memcpy(to, from, left);
          std::memset(to + left, 0, right);
        }
      }
    };
    frame.threads.for_ranges(all_rows, ceil_div(2 * kGrain, columns), write_rows);
  });
  builder.name_kernel("triangle");
  return true;
}

}  // namespace pellucid::cpu
