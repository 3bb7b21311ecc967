// Attention, written as the formula that the optimizer fuses.

#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

/// Keys and values are [batch, heads, positions, head size], like the query.
struct Operands {
  Value query;
  Value key;
  Value value;
  Value past_key;
  Value past_value;
  Value mask;
  Value score_bias;
  /// Than queries, without counting the past.
  bool may_have_more_keys = false;
};

Value split_heads(Builder& b, const Value& x) {
  const int64_t heads = b.attributes().required<int64_t>("num_heads");
  if (heads < 1) fail(ErrorKind::kInvalidGraph, "'num_heads' must be positive, but is {}", heads);
  return transpose(b, reshape(b, x, {0, 0, heads, -1}), {0, 2, 1, 3});
}

Value positions(Builder& b, const Value& first, const Value& end) {
  return b.op("Range", {first, end, b.number(1, end)});
}

Value key_positions(Builder& b, const Value& key) {
  const Value count = size_of_axis(b, key, 2);
  return positions(b, b.number(0, count), count);
}

/// From a list of each row's end. Each row's start may follow, or else 2 * batch + 2 offsets into
/// packed rows, which say nothing more.
Value keys_in_bounds(Builder& b, const Operands& in) {
  const Value batch = slice(b, b.op("Shape", {in.query}), 0, 0, 1);
  const Value length = b.op("Shape", {in.mask});
  const auto has_length = [&](const Value& expected) {
    return cast(b, b.op("Equal", {length, expected}), ElementType::kInt64);
  };
  const Value offsets = add(b, scale(b, batch, 2), b.integers({2}));
  const Value used =
      b.op("Sub", {length, b.op("Mul", {offsets, has_length(add(b, offsets, batch))})});
  const Value lists = add(b, has_length(scale(b, batch, 2)), b.integers({1}));
  const Value shape = b.op("Concat", {lists, batch, b.integers({1, 1, 1})}, {{"axis", int64_t{0}}});
  b.require_opset(11, "Range");
  const Value listed =
      b.op("Slice", {cast(b, in.mask, ElementType::kInt64), b.integers({0}), used});
  // This fails for a mask of any other length.
  const Value given = b.op("Reshape", {listed, shape});
  const Value bounds = b.op("Concat", {given, scale(b, given, 0)}, {{"axis", int64_t{0}}});
  const Value keys = key_positions(b, in.key);
  return b.op("And", {b.op("Less", {keys, entry(b, bounds, 0)}),
                      b.op("Not", {b.op("Less", {keys, entry(b, bounds, 1)})})});
}

Value visible_keys(Builder& b, const Operands& in) {
  const int rank = b.rank(in.mask);
  if (rank == 1) return keys_in_bounds(b, in);
  if (rank != 2 && rank != 3) Builder::refuse(fmt::format("a mask of rank {}", rank));
  const Value visible = b.op("Greater", {in.mask, b.number(0, in.mask)});
  return unsqueeze(b, visible, rank == 2 ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{1});
}

Value future_keys(Builder& b, const Operands& in) {
  const Value count = size_of_axis(b, in.query, 2);
  const Value first = in.past_key.empty() ? b.number(0, count) : size_of_axis(b, in.past_key, 2);
  const Value end = add(b, first, count);
  const Value queries = unsqueeze(b, positions(b, first, end), {1});
  Value is_later = b.op("Less", {queries, key_positions(b, in.key)});
  if (!in.may_have_more_keys) return is_later;
  // The last query sees every key. So does a decoder's only one, whose cache comes as the keys.
  return b.op("And", {is_later, b.op("Less", {add(b, queries, b.number(1, end)), end})});
}

/// All that is added to the scores, in one value or none.
Value score_offsets(Builder& b, const Operands& in) {
  Value sum = in.score_bias;
  const auto select = [&](const Value& condition, double if_true, double if_false) {
    const Value term =
        b.op("Where", {condition, b.number(if_true, in.query), b.number(if_false, in.query)});
    sum = add(b, term, sum);
  };
  if (!in.mask.empty()) {
    select(visible_keys(b, in), 0, b.attributes().real("mask_filter_value", -10000));
  }
  if (b.attributes().flag("unidirectional")) {
    select(future_keys(b, in), -std::numeric_limits<double>::infinity(), 0);
  }
  return sum;
}

Value scaled_scores(Builder& b, const Operands& in) {
  const Value scores = b.op("MatMul", {in.query, transpose(b, in.key, {0, 1, 3, 2})});
  if (const float factor = b.attributes().real("scale", 0); factor != 0) {
    return scale(b, scores, factor);
  }
  if (const Dim size = b.size(in.query, 3); size.is_number()) {
    return scale(b, scores, 1 / std::sqrt(static_cast<double>(size.number())));
  }
  const Value size = cast(b, size_of_axis(b, in.query, 3), b.type(in.query));
  return b.op("Div", {scores, b.op("Sqrt", {size})});
}

/// Sets the first output, and leaves the past in front of the keys and values.
void attend(Builder& b, Operands& in) {
  if (!in.past_key.empty()) {
    in.key = b.op("Concat", {in.past_key, in.key}, {{"axis", int64_t{2}}});
    in.value = b.op("Concat", {in.past_value, in.value}, {{"axis", int64_t{2}}});
  }
  const Value offsets = score_offsets(b, in);
  const Value weights =
      b.op("Softmax", {add(b, scaled_scores(b, in), offsets)}, {{"axis", int64_t{3}}});
  const Value heads = transpose(b, b.op("MatMul", {weights, in.value}), {0, 2, 1, 3});
  b.set_output(0, reshape(b, heads, {0, 0, -1}));
}

/// For the operators whose past and present hold the keys and the values in one tensor.
void attend_with_joint_past(Builder& b, Operands in, const Value& past) {
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (b.attributes().flag(name)) Builder::refuse(fmt::format("'{}'", name));
  }
  if (!past.empty()) {
    in.past_key = entry(b, past, 0);
    in.past_value = entry(b, past, 1);
  }
  attend(b, in);
  if (!b.node().has_output(1)) return;
  b.set_output(1, b.op("Concat", {unsqueeze(b, in.key, {0}), unsqueeze(b, in.value, {0})},
                       {{"axis", int64_t{0}}}));
}

/// Where the query, the key and the value begin among the weights' columns, and where they end.
std::array<int64_t, 4> column_bounds(const Builder& b) {
  const Dim columns = b.size(b.input(1), 1);
  if (!columns.is_number()) Builder::refuse("a weight matrix of unknown size");
  const int64_t third = columns.number() / 3;
  const std::vector<int64_t> sizes =
      b.attributes().integers("qkv_hidden_sizes", {third, third, third});
  if (sizes.size() != 3 || sizes[0] < 1 || sizes[1] < 1 || sizes[2] < 1 ||
      !(Dim(sizes[0]) + sizes[1] + sizes[2]).same_as(columns)) {
    fail(ErrorKind::kInvalidGraph, "the weights' {} columns do not split into query, key and value",
         columns.number());
  }
  return {0, sizes[0], sizes[0] + sizes[1], columns.number()};
}

/// Entries [start, end) of a list; a value that is left out or has one element stays as it is.
Value part_of(Builder& b, const Value& list, int64_t start, int64_t end) {
  const Fact& fact = b.fact(list);
  if (list.empty() || (fact.dims && product(*fact.dims).same_as(1))) return list;
  return slice(b, list, 0, start, end);
}

void write_attention(Builder& b) {
  if (b.node().has_input(6)) Builder::refuse("the input 'past_sequence_length'");
  const std::array<int64_t, 4> bounds = column_bounds(b);
  const auto project = [&](size_t i) {
    const Value y = b.op("MatMul", {b.input(0), slice(b, b.input(1), 1, bounds[i], bounds[i + 1])});
    return split_heads(b, add(b, y, part_of(b, b.input(2), bounds[i], bounds[i + 1])));
  };
  attend_with_joint_past(b, {project(0), project(1), project(2), "", "", b.input(3), b.input(5)},
                         b.input(4));
}

void write_quantized_attention(Builder& b) {
  const std::array<int64_t, 4> bounds = column_bounds(b);
  const auto project = [&](size_t i) {
    const auto part = [&](size_t input) {
      return part_of(b, b.input(input), bounds[i], bounds[i + 1]);
    };
    const Value weights = slice(b, b.input(1), 1, bounds[i], bounds[i + 1]);
    const Value factor = b.op("Mul", {b.input(3), part(4)});
    const Value y = integer_gemm(b, b.input(0), weights, b.input(6), part(7), factor);
    return split_heads(b, add(b, y, part(2)));
  };
  attend_with_joint_past(b, {project(0), project(1), project(2), "", "", b.input(5)}, b.input(8));
}

void write_multi_head_attention(Builder& b) {
  if (!b.node().has_input(1) || !b.node().has_input(2)) {
    Builder::refuse("a packed query, key or value");
  }
  if (b.node().has_input(8)) Builder::refuse("the input 'past_sequence_length'");
  if (b.node().has_input(9)) Builder::refuse("the input 'cache_indirection'");
  if (b.node().has_output(3)) Builder::refuse("the output 'qk'");

  const Value bias = b.input(3);
  const Dim width = b.size(b.input(0), 2);
  if (!bias.empty() && !width.is_number()) Builder::refuse("a bias for a query of unknown size");
  const std::array<int64_t, 4> bounds = {0, width.number(), (width * 2).number(), kToTheEnd};
  const auto heads = [&](size_t i) {
    Value x = b.input(i);
    // Keys and values that are split already have had their bias.
    if (i > 0 && b.rank(x) == 4) return x;
    return split_heads(b, add(b, x, part_of(b, bias, bounds[i], bounds[i + 1])));
  };
  Operands in{heads(0), heads(1), heads(2), b.input(6), b.input(7), b.input(4), b.input(5)};
  const Dim keys = b.size(in.key, 2);
  in.may_have_more_keys = !keys.is_number() || !keys.same_as(b.size(in.query, 2));
  attend(b, in);
  b.set_output(1, in.key);
  b.set_output(2, in.value);
}

constexpr std::array kAttentions = {
    // Without `do_rotary`, which is refused, `rotary_embedding_dim` means nothing.
    Translation{"Attention",
                write_attention,
                {2, 7},
                "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                "rotary_embedding_dim scale unidirectional",
                2},
    Translation{
        "QAttention",
        write_quantized_attention,
        {5, 9},
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
        2},
    Translation{"MultiHeadAttention",
                write_multi_head_attention,
                {1, 10},
                "mask_filter_value num_heads scale unidirectional",
                4},
};

}  // namespace

std::span<const Translation> attention_translations() { return kAttentions; }

}  // namespace pellucid::dialects
