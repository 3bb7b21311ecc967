#include "core/tensor/element_types.h"

#include <array>
#include <string>
#include <vector>

#include "core/fail.h"

namespace pellucid {
namespace {

struct Description {
  std::string_view name;
  std::string_view onnx_name;
  int bits;
};

// Indexed by ElementType.
constexpr auto kDescriptions = std::to_array<Description>({
    {"undefined", "undefined", 0},
    {"float32", "float", 32},
    {"uint8", "uint8", 8},
    {"int8", "int8", 8},
    {"uint16", "uint16", 16},
    {"int16", "int16", 16},
    {"int32", "int32", 32},
    {"int64", "int64", 64},
    {"string", "string", 8 * sizeof(std::string)},
    {"bool", "bool", 8},
    {"float16", "float16", 16},
    {"float64", "double", 64},
    {"uint32", "uint32", 32},
    {"uint64", "uint64", 64},
    {"complex64", "complex64", 64},
    {"complex128", "complex128", 128},
    {"bfloat16", "bfloat16", 16},
    {"float8_e4m3fn", "float8e4m3fn", 8},
    {"float8_e4m3fnuz", "float8e4m3fnuz", 8},
    {"float8_e5m2", "float8e5m2", 8},
    {"float8_e5m2fnuz", "float8e5m2fnuz", 8},
    {"uint4", "uint4", 4},
    {"int4", "int4", 4},
    {"float4_e2m1fn", "float4e2m1", 4},
    {"float8_e8m0fnu", "float8e8m0", 8},
    {"uint2", "uint2", 2},
    {"int2", "int2", 2},
    {"float6_e2m3fn", "float6e2m3", 6},
    {"float6_e3m2fn", "float6e3m2", 6},
});

// From ElementType::kSequence on.
constexpr auto kContainerDescriptions = std::to_array<Description>({
    {"sequence", "seq", 8 * sizeof(std::vector<int>)},
    {"optional", "optional", 8 * sizeof(std::vector<int>)},
    {"map", "map", 8 * sizeof(std::vector<int>)},
});

const Description& describe(ElementType type) {
  const auto number = static_cast<int>(type);
  const int container = number - static_cast<int>(ElementType::kSequence);
  if (container >= 0 && container < std::ssize(kContainerDescriptions)) {
    return kContainerDescriptions[container];
  }
  return kDescriptions[is_element_type(number) ? number : 0];
}

}  // namespace

bool is_element_type(int64_t number) { return number > 0 && number < std::ssize(kDescriptions); }

std::string_view name_of(ElementType type) { return describe(type).name; }

std::string_view onnx_name_of(ElementType type) { return describe(type).onnx_name; }

int bits_of(ElementType type) { return (stored_bits_of(type) + 7) / 8 * 8; }

int stored_bits_of(ElementType type) { return describe(type).bits; }

size_t byte_size_of(ElementType type, int64_t count) {
  return static_cast<size_t>(count) * (bits_of(type) / 8);
}

void fail_unsupported_type(ElementType type) {
  fail(ErrorKind::kUnsupported, "element type {} is not supported", name_of(type));
}

}  // namespace pellucid
