// Pack and Unpack, between small codes and streams of bits, and DequantizePacked.

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/quantized/block_formats.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

using enum ElementType;

constexpr Types<uint8_t, uint32_t> kWords;

int64_t attribute_within(const Node& node, std::string_view name, int64_t least, int64_t most) {
  const int64_t value = attribute<int64_t>(node, name);
  if (value < least || value > most) {
    fail(ErrorKind::kInvalidGraph, "'{}' must lie between {} and {}, but is {}", name, least, most,
         value);
  }
  return value;
}

/// Each `group` codes are the digits of one number, lowest first, which takes `width` bits.
struct Coding {
  explicit Coding(const Node& node) {
    const Attributes& given = node.attributes;
    if (given.has("bits") == (given.has("radix") || given.has("group_size"))) {
      fail(ErrorKind::kInvalidGraph, "it needs either 'bits', or 'radix' and 'group_size'");
    }
    if (given.has("bits")) {
      radix = int64_t{1} << attribute_within(node, "bits", 1, 8);
    } else {
      radix = attribute_within(node, "radix", 2, 256);
      group = attribute_within(node, "group_size", 1, 62);
    }
    for (int64_t i = 0; i < group; ++i) {
      if (numbers > std::numeric_limits<int64_t>::max() / radix) {
        fail(ErrorKind::kInvalidGraph, "{} digits of radix {} do not fit in an int64", group,
             radix);
      }
      numbers *= radix;
    }
    width = static_cast<int>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  Dim words_for(Dim codes, ElementType word) const {
    return ((codes + (group - 1)) / group * width + (bits_of(word) - 1)) / bits_of(word);
  }

  int64_t radix = 2;
  int64_t group = 1;
  /// How many a group can stand for.
  int64_t numbers = 1;
  int width = 0;
};

int packed_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

/// The words along the axis, which are `stride` apart, as a stream of bits, lowest first.
template <typename Word>
class BitStream {
 public:
  BitStream(Word* words, int64_t stride) : words_(words), stride_(stride) {}

  /// The words must have been zero.
  void write(uint64_t number, int width) {
    advance(width, [&](Word& word, int shift, int done) {
      word |= static_cast<Word>(number >> done << shift);
    });
  }

  uint64_t read(int width) {
    uint64_t number = 0;
    advance(width,
            [&](Word word, int shift, int done) { number |= uint64_t{word} >> shift << done; });
    return number & ((uint64_t{1} << width) - 1);
  }

 private:
  static constexpr int kBits = 8 * sizeof(Word);

  /// Calls `visit(word, the bit to start at, the bits before it)` for each word under the next
  /// bits.
  template <typename Visit>
  void advance(int width, Visit visit) {
    for (int done = 0; done < width;) {
      const auto shift = static_cast<int>((position_ + done) % kBits);
      visit(words_[(position_ + done) / kBits * stride_], shift, done);
      done += kBits - shift;
    }
    position_ += width;
  }

  Word* words_;
  int64_t stride_;
  int64_t position_ = 0;
};

/// Calls `visit(stream, first, count, stride)` for each group in turn, with the place of its codes.
template <typename Word, typename Visit>
void for_each_group(const Node& node, const Shape& codes, std::span<Word> words, int64_t group,
                    Visit visit) {
  const auto [outer, size, inner] =
      around_axis(codes, packed_axis(node, static_cast<int>(codes.size())));
  for (int64_t row = 0; row < outer * inner; ++row) {
    BitStream stream(&words[row / inner * (std::ssize(words) / outer) + row % inner], inner);
    for (int64_t i = 0; i < size; i += group) {
      visit(stream, (row / inner * size + i) * inner + row % inner, std::min(group, size - i),
            inner);
    }
  }
}

void infer_pack(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Coding coding(node);
  require_least_rank(inputs[0], 1, "the input");
  outputs[0] = {.type = type_in(node, "output_type", kWords), .dims = inputs[0].dims};
  if (!inputs[0].dims) return;
  Dim& size = (*outputs[0].dims)[packed_axis(node, inputs[0].rank())];
  size = coding.words_for(size, outputs[0].type);
}

void run_pack(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Coding coding(node);
  const std::span<const uint8_t> codes = inputs[0].values<uint8_t>();
  if (const uint8_t most = std::ranges::max(codes); most >= coding.radix) {
    fail(ErrorKind::kInvalidArgument, "the codes must be below {}, but one is {}", coding.radix,
         most);
  }
  visit_type(kWords, outputs[0].type(), [&]<typename Word>(Word) {
    const std::span<Word> words = outputs[0].values<Word>();
    std::ranges::fill(words, 0);
    for_each_group(node, inputs[0].shape(), words, coding.group,
                   [&](auto& stream, int64_t first, int64_t count, int64_t stride) {
                     uint64_t number = 0;
                     while (count-- > 0)
                       number = number * coding.radix + codes[first + count * stride];
                     stream.write(number, coding.width);
                   });
  });
}

void infer_unpack(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Coding coding(node);
  require_least_rank(inputs[0], 1, "the input");
  require_type(inputs[1], Types<int64_t>(), "the count");
  require_one_element(inputs[1], "the count");
  outputs[0] = {.type = kUint8, .dims = inputs[0].dims};
  if (!inputs[0].dims) return;
  const std::optional<Dims> elements = known_elements(inputs[1]);
  const Dim count = elements ? elements->front() : Dim();
  Dim& size = (*outputs[0].dims)[packed_axis(node, inputs[0].rank())];
  merge_dims(size, coding.words_for(count, inputs[0].type),
             "the words given and those that the count needs");
  size = count;
}

void run_unpack(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Coding coding(node);
  const std::span<uint8_t> codes = outputs[0].values<uint8_t>();
  visit_type(kWords, inputs[0].type(), [&]<typename Word>(Word) {
    for_each_group(node, outputs[0].shape(), inputs[0].values<Word>(), coding.group,
                   [&](auto& stream, int64_t first, int64_t count, int64_t stride) {
                     auto number = static_cast<int64_t>(stream.read(coding.width));
                     if (number >= coding.numbers) {
                       fail(ErrorKind::kInvalidArgument, "{} is no group of {} digits of radix {}",
                            number, coding.group, coding.radix);
                     }
                     for (int64_t i = 0; i < count; ++i, number /= coding.radix) {
                       codes[first + i * stride] = static_cast<uint8_t>(number % coding.radix);
                     }
                   });
  });
}

const BlockFormat& format_of(const Node& node) {
  const std::string name = attribute<std::string>(node, "format");
  const BlockFormat* format = find_block_format(name);
  if (format == nullptr) {
    fail(ErrorKind::kInvalidGraph, "attribute 'format' has the unknown value '{}'", name);
  }
  return *format;
}

void infer_dequantize_packed(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const BlockFormat& format = format_of(node);
  const Shape shape = attribute<Shape>(node, "shape");
  if (shape.empty() || shape.back() % format.elements != 0) {
    fail(ErrorKind::kInvalidGraph, "'shape' is {}, but must end in a multiple of {}",
         to_string(shape), format.elements);
  }
  require_dims(&inputs[0], {Dim(element_count(shape) / format.elements) * format.bytes},
               "the packed input");
  outputs[0] = Fact::of(type_in(node, "output_dtype", kReals), shape);
}

void run_dequantize_packed(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const BlockFormat& format = format_of(node);
  const std::span<const uint8_t> bytes = inputs[0].values<uint8_t>();
  Tensor floats = outputs[0].type() == kFloat32 ? outputs[0] : Tensor(kFloat32, outputs[0].shape());
  for (int64_t block = 0; block < floats.size() / format.elements; ++block) {
    format.decode(bytes.subspan(block * format.bytes, format.bytes),
                  floats.values<float>().subspan(block * format.elements, format.elements));
  }
  convert_into(floats, outputs[0]);
}

Operator coding_operator(std::string_view name, int inputs, TypeSet types, ShapeRule infer,
                         ReferenceKernel reference) {
  return {.name = name,
          .since = 29,
          .inputs = {inputs, inputs},
          .attributes = {{"axis", -1},
                         {"bits", AttributeType::kInt},
                         {"group_size", AttributeType::kInt},
                         {"radix", AttributeType::kInt}},
          .types = types,
          .infer = infer,
          .reference = reference};
}

}  // namespace

std::span<const Operator> packing_operators() {
  static const std::vector<Operator> kOperators = {
      coding_operator("Pack", 1, kSetOf<kUint8>, infer_pack, run_pack)
          .with({type_attribute("output_type", 2)}),
      coding_operator("Unpack", 2, kWords, infer_unpack, run_unpack),
      {.name = "DequantizePacked",
       .since = 29,
       .attributes = {{"format", AttributeType::kString},
                      type_attribute("output_dtype", 1),
                      {"shape", AttributeType::kIntList}},
       .types = kSetOf<kUint8>,
       .infer = infer_dequantize_packed,
       .reference = run_dequantize_packed,
       .flops = per_output_element<2>},
  };
  return kOperators;
}

}  // namespace pellucid
