#include "cpu/movement/pixels.h"

#include "runtime/plan/task.h"

namespace pellucid::cpu {
namespace {

/// As a matrix with a row for each pixel. Nothing unless its rows are runs that do not overlap.
std::optional<Layout> pixel_rows(const Layout& image) {
  const int64_t channels = image.shape[1];
  auto rows =
      image.permuted(channels_last(image.rank())).reshaped({image.size() / channels, channels});
  const bool are_runs = rows && rows->strides[1] == 1 && rows->strides[0] >= channels;
  return are_runs ? rows : std::nullopt;
}

}  // namespace

int64_t pixel_stride(const Layout& image) { return pixel_rows(image).value().strides[0]; }

Operand input_by_pixels(std::string_view name, PlanBuilder& builder) {
  Operand image = builder.input(name);
  return pixel_rows(image) ? image : builder.input(name, channels_last(image.rank()));
}

Operand output_by_pixels(std::string_view name, PlanBuilder& builder, std::string_view residual) {
  const ConcatPart* part = builder.part_of(name);
  bool fits = part != nullptr && part->channels > 1;
  if (fits && !residual.empty()) {
    const Operand added = builder.input(residual);
    fits = added.shape == builder.fact(name).shape() && pixel_rows(added) &&
           pixel_stride(added) == part->whole_channels;
  }
  const std::optional<Operand> place = fits ? builder.place_in_whole(name) : std::nullopt;
  if (!place) return builder.output(name, channels_last(builder.fact(name).rank()));
  builder.alias(name, *place);
  return *place;
}

}  // namespace pellucid::cpu
