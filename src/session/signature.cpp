#include "session/signature.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "graph/subgraphs.h"
#include "ops/shapes/inference.h"

namespace pellucid {
namespace {

ValueInfo described(std::string name, const ValueType& type) {
  ValueInfo info{std::move(name), value_type_of(type), type.shape};
  if (type.kind == ValueType::Kind::kMap) info.content.push_back({.type = type.element});
  for (const ValueType& item : type.content) info.content.push_back(described("", item));
  return info;
}

ValueInfo declared(const Declaration& value) { return described(value.name, value.type); }

/// Inference overrules the declaration where it is sure, since exporters leave stale ones.
ValueInfo completed(ValueInfo info, const Fact& fact, const std::vector<std::string>& symbols) {
  if (fact.type != ElementType::kUndefined) info.type = fact.type;
  if (!fact.dims || kContainers.contains(info.type)) return info;
  const Dims& dims = *fact.dims;
  if (!info.shape || info.shape->size() != dims.size()) info.shape.emplace(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dimension& dimension = (*info.shape)[axis];
    if (dims[axis].is_number()) {
      dimension = {dims[axis].number(), ""};
    } else if (dims[axis].is_symbol() && dimension == Dimension{}) {
      dimension.name = symbols.at(dims[axis].symbol_id());
    }
  }
  return info;
}

void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

/// "float32 [batch, 3, ?]".
std::string type_text(const ValueInfo& info) {
  if (kContainers.contains(info.type)) {
    std::string items;
    for (const ValueInfo& item : info.content) append_item(items, type_text(item));
    return fmt::format("{}({})", name_of(info.type), items);
  }
  if (!info.shape) return fmt::format("{} of any shape", name_of(info.type));
  std::string sizes;
  for (const auto& [size, name] : *info.shape) {
    append_item(sizes, size ? std::to_string(*size) : name.empty() ? "?" : name);
  }
  return fmt::format("{} [{}]", name_of(info.type), sizes);
}

/// "'x' (float32 [1, 3]), 'y' (bool [])". Some models have hundreds, so it stops after a few.
std::string list_text(const std::vector<ValueInfo>& values) {
  constexpr size_t kMostListed = 12;
  std::string list;
  for (size_t i = 0; i < std::min(values.size(), kMostListed); ++i) {
    append_item(list, fmt::format("'{}' ({})", values[i].name, type_text(values[i])));
  }
  if (values.size() > kMostListed) list += fmt::format(" and {} more", values.size() - kMostListed);
  return values.empty() ? "none" : list;
}

[[noreturn]] void fail_on_feed(const ValueInfo& info, const Tensor& feed, std::string_view what) {
  fail(ErrorKind::kInvalidArgument, "input '{}' has the wrong {}: expected {}, got {} {}",
       info.name, what, type_text(info), name_of(feed.type()), to_string(feed.shape()));
}

/// The shapes of items are left to the operators, as models seldom declare them with care.
void check_type(const ValueInfo& input, const ValueInfo& expected, const Tensor& feed) {
  if (feed.type() != expected.type) fail_on_feed(input, feed, "type");
  if (expected.content.empty()) return;
  const std::span<const Tensor> items = feed.items();
  for (size_t i = 0; i < items.size(); ++i) {
    check_type(input, expected.content[std::min(i, expected.content.size() - 1)], items[i]);
  }
}

void check_feed(const ValueInfo& info, const Tensor& feed) {
  check_type(info, info, feed);
  if (!info.shape) return;
  if (info.shape->size() != feed.shape().size()) fail_on_feed(info, feed, "rank");
  for (size_t axis = 0; axis < feed.shape().size(); ++axis) {
    const std::optional<int64_t>& size = (*info.shape)[axis].size;
    if (size && *size != feed.shape()[axis]) fail_on_feed(info, feed, "shape");
  }
}

}  // namespace

Signature::Signature(const Graph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const Initializer& initializer : graph.initializers) initialized.insert(initializer.name);
  for (const Declaration& input : graph.inputs) {
    const bool has_default = initialized.contains(input.name);
    inputs_.push_back({declared(input), has_default});
    (has_default ? optional_ : required_).push_back(declared(input));
  }

  const GraphFacts inferred = infer_graph(graph);
  for (const Declaration& output : graph.outputs) {
    all_outputs_.push_back(static_cast<int>(outputs_.size()));
    outputs_.push_back(
        completed(declared(output), inferred.facts.at(output.name), inferred.symbol_names));
  }
}

std::vector<const Tensor*> Signature::bind(const Feeds& feeds) const {
  std::vector<const Tensor*> bound(inputs_.size());
  size_t used = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (const auto feed = feeds.find(inputs_[i].info.name); feed != feeds.end()) {
      check_feed(inputs_[i].info, feed->second);
      bound[i] = &feed->second;
      ++used;
    } else if (!inputs_[i].has_default) {
      static const Tensor kNothing = Tensor::optional({});
      if (inputs_[i].info.type != ElementType::kOptional) fail_on_names(feeds);
      bound[i] = &kNothing;
    }
  }
  if (used != feeds.size()) fail_on_names(feeds);
  return bound;
}

void Signature::fail_on_names(const Feeds& feeds) const {
  std::string problems;
  for (const auto& feed : feeds) {
    const auto has_name = [&](const Input& input) { return input.info.name == feed.first; };
    if (std::ranges::none_of(inputs_, has_name)) {
      append_item(problems, fmt::format("there is no input '{}'", feed.first));
    }
  }
  for (const ValueInfo& input : required_) {
    if (!feeds.contains(input.name) && input.type != ElementType::kOptional) {
      append_item(problems, fmt::format("input '{}' is missing", input.name));
    }
  }
  fail(ErrorKind::kInvalidArgument, "{}; the model's inputs are {}{}", problems,
       list_text(required_), optional_.empty() ? "" : ", and optionally " + list_text(optional_));
}

void Signature::require_values(const Graph& source, const std::vector<std::string>& names) const {
  std::unordered_set<std::string> defined;
  for_each_definition(source, [&](const std::string& name) { defined.insert(name); });
  for (const std::string& name : names) {
    if (!name.empty() && defined.contains(name)) continue;
    const auto node = std::ranges::find_if(source.nodes, [&](const Node& each) {
      return each.origin.name == name && each.has_output(0);
    });
    if (node != source.nodes.end()) {
      fail(ErrorKind::kInvalidArgument, "'{}' is a node, not a value; its result is named '{}'",
           name, node->outputs[0]);
    }
    fail(ErrorKind::kInvalidArgument,
         "there is no output '{}' and no such value outside subgraphs; the model's outputs are {}",
         name, list_text(outputs_));
  }
}

std::optional<std::vector<int>> Signature::output_positions(
    const std::vector<std::string>& names) const {
  std::vector<int> positions;
  positions.reserve(names.size());
  for (const std::string& name : names) {
    const auto output = std::ranges::find(outputs_, name, &ValueInfo::name);
    if (output == outputs_.end()) return std::nullopt;
    positions.push_back(static_cast<int>(output - outputs_.begin()));
  }
  return positions;
}

}  // namespace pellucid
