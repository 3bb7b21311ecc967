#include "ops/schema/kernel_memory.h"

#include <algorithm>
#include <string>

#include "core/system/memory_budget.h"
#include "core/tensor/string_memory.h"

namespace pellucid {
namespace {

size_t longest_of(std::span<const std::string> texts) {
  size_t longest = 0;
  for (const std::string& text : texts) longest = std::max(longest, text.size());
  return longest;
}

size_t longest_of(const Tensor& tensor) {
  return tensor.type() == ElementType::kString ? longest_of(tensor.values<std::string>()) : 0;
}

size_t longest_in(const AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text->size();
  if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) return longest_of(*texts);
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr ? longest_of(*tensor) : 0;
}

/// The mean length to expect of a node's `count` new strings.
size_t expected_length(const Node& node, Inputs<Tensor> inputs, size_t count) {
  if (node.is("Constant")) return 0;
  // These can repeat one string throughout. The others take all about equally often.
  const bool picks = node.op_type.starts_with("Gather") || node.is("Pad") || node.is("Resize") ||
                     !node.domain.empty();
  size_t total = 0;
  size_t length = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) == nullptr || inputs[i].size() == 0) continue;
    const size_t characters = character_count(inputs[i]);
    total += characters;
    length += picks ? longest_of(inputs[i]) : characters / inputs[i].size();
  }
  if (node.is("Concat")) return total / count;
  for (const Attribute& attribute : node.attributes) length += longest_in(attribute.value);
  return length;
}

bool is_an_input(const Tensor& output, Inputs<Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) != nullptr && inputs[i].data() == output.data()) return true;
  }
  return false;
}

}  // namespace

void require_kernel_room(const Node& node, Inputs<Tensor> inputs, std::span<const Tensor> outputs) {
  size_t strings = 0;
  for (const Tensor& output : outputs) {
    count_table(output.size(), sizeof(double));
    if (output.type() == ElementType::kString) strings += output.size();
  }
  if (strings > 0) require_room(strings, expected_length(node, inputs, strings));
}

void count_new_strings(const Operator& op, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  // What comes out of a container is counted already.
  if (op.makes_outputs && inputs.find(0) != nullptr && kContainers.contains(inputs[0].type())) {
    return;
  }
  for (Tensor& output : outputs) {
    if (output.type() != ElementType::kString || is_an_input(output, inputs)) continue;
    output = with_reservation(output, Reservation(character_count(output)));
  }
}

}  // namespace pellucid
