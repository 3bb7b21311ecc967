#include "cpu/quantized/integer_output.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/numeric/convert.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {
namespace {

/// Null for an address that is nowhere.
template <typename T>
T* elements_at(const Frame& frame, Address address, int64_t skipped) {
  T* data = frame.at<T>(address);
  return data == nullptr ? nullptr : data + skipped;
}

float float_or_one(const Frame& frame, Address address) {
  const float* value = frame.at(address);
  return value == nullptr ? 1 : *value;
}

kernels::ByteTerm constant_term(const QuantizedNames& names, PlanBuilder& builder) {
  const auto number = [&](std::string_view name) {
    return name.empty() ? 0 : to_doubles(*builder.constant(name)).front();
  };
  return {static_cast<float>(number(names.scale)), static_cast<int32_t>(number(names.zero_point)),
          builder.fact(names.values).type == ElementType::kInt8};
}

}  // namespace

bool suits_integer_output(const ProductTerms& terms) {
  if (terms.result.scale.empty()) return true;
  const EpilogueTerms& epilogue = terms.epilogue;
  const kernels::Unary function = epilogue.function.kind;
  return epilogue.residual.empty() && epilogue.slopes.empty() &&
         (function == kernels::Unary::kIdentity || function == kernels::Unary::kClamp) &&
         (!terms.sum || terms.residual.values.empty());
}

PlannedIntegerOutput::PlannedIntegerOutput(const ProductTerms& terms, std::string_view result,
                                           const AxisOrder& order, int64_t stride,
                                           const Target& target)
    : stride_(stride) {
  PlanBuilder& builder = target.builder;
  const auto address_of = [&](std::string_view name) {
    return name.empty() ? Address{} : target.row_major_input(name).address;
  };
  offsets_ = address_of(terms.offsets);
  factor_ = address_of(terms.a.scale);
  scales_ = address_of(terms.b.scale);
  scales_repeat_ = terms.b.scale.empty() || element_count(target.shape(terms.b.scale)) == 1;
  divisor_ = address_of(terms.result.scale);
  zero_point_ = address_of(terms.result.zero_point);
  if (!terms.result.scale.empty()) byte_type_ = builder.fact(terms.result.values).type;
  if (terms.sum) sum_ = terms.sum->arithmetic;
  if (!terms.residual.values.empty()) residual_ = constant_term(terms.residual, builder);
  if (terms.table != nullptr) {
    look_up_ = target.kernels.bytes->look_up;
    table_ = builder.embed(*terms.table);
  }

  const Operand output = builder.output(result, order);
  data_ = output.address;
  if (const std::string_view name = terms.sum ? terms.sum->addend : terms.residual.values;
      !name.empty()) {
    const Operand addend = builder.input(name, order);
    addend_ = addend.address;
    const auto overlaps = [&](std::string_view other) {
      return !other.empty() && builder.lies_in(other, addend_.buffer);
    };
    const std::array read{terms.a.values, terms.a.zero_point, terms.b.values, terms.b.zero_point,
                          terms.result.zero_point};
    // A row that ends within a vector would make the next row's load wait for its store.
    if (addend.type == output.type && stride % target.kernels.lanes == 0 &&
        std::ranges::none_of(read, overlaps)) {
      builder.allow_in_place(output, addend);
    }
  }
  epilogue_ = plan_epilogue(terms.epilogue, output, {terms.a.scale, terms.b.scale}, target);
}

/// Rounding keeps the order of numbers, so a clamp before it is one after it.
kernels::ByteResult PlannedIntegerOutput::rounding(const Frame& frame) const {
  const bool is_signed = byte_type_ == ElementType::kInt8;
  const uint8_t* byte = frame.at<uint8_t>(zero_point_);
  const int32_t zero = byte == nullptr ? 0
                       : is_signed     ? int32_t{static_cast<int8_t>(*byte)}
                                       : *byte;
  const IntegerRange range = quantized_range(byte_type_.value()).value();
  const kernels::Function& clamp = epilogue_.function;
  if (clamp.kind != kernels::Unary::kClamp) return {zero, range.least, range.most, is_signed};
  const auto quantized = [&](float x) {
    return static_cast<int32_t>(quantize_steps(x / *frame.at(divisor_), zero, range));
  };
  return {zero, quantized(clamp.alpha), quantized(clamp.beta), is_signed};
}

kernels::IntegerOutput PlannedIntegerOutput::at(const Frame& frame, int64_t offset,
                                                int64_t channel) const {
  kernels::IntegerOutput output{
      .offsets = elements_at<int32_t>(frame, offsets_, channel),
      .factor = float_or_one(frame, factor_),
      .scales = {floats_at(frame, scales_, scales_repeat_ ? 0 : channel), 0, scales_repeat_},
      .divisor = float_or_one(frame, divisor_),
      .bias = floats_at(frame, epilogue_.bias, channel),
      .addend = elements_at<uint8_t>(frame, addend_, offset),
      .addend_term = residual_,
      .stride = stride_};
  output.addend_term.ratio /= output.divisor;
  if (!byte_type_) {
    output.epilogue = epilogue_.at(frame, offset, channel);
    output.data = frame.at(data_) + offset;
    return output;
  }
  output.gives_bytes = true;
  output.result = rounding(frame);
  output.data = frame.at<uint8_t>(data_) + offset;
  if (sum_) {
    output.rounds_first = true;
    output.first_result = std::exchange(output.result, sum_->y);
    output.first_term = sum_->a;
    output.addend_term = sum_->b;
  }
  return output;
}

void PlannedIntegerOutput::look_up(const Frame& frame, int64_t offset, int64_t rows,
                                   int64_t columns) const {
  if (!has_table()) return;
  const int64_t together = columns == stride_ ? rows : 1;
  for (int64_t row = 0; row < rows; row += together) {
    uint8_t* bytes = frame.at<uint8_t>(data_) + offset + row * stride_;
    look_up_(frame.at<uint8_t>(table_), bytes, together * columns, bytes);
  }
}

}  // namespace pellucid::cpu
