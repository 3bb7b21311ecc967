#include "model_mutator.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "ops/schema/registry.h"

namespace pellucid {
namespace {

constexpr size_t kSpecimensOfOperator = 16;
constexpr size_t kMostNodes = 24;
constexpr int64_t kMostElements = 1024;

/// A node, and for each of its inputs the constant there, if it is one.
struct Specimen {
  Node node;
  std::vector<Tensor> constants;
};

const Tensor* constant_in(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.initializers, name, &Initializer::name);
  return found == graph.initializers.end() ? nullptr : &found->value;
}

class Mutator {
 public:
  void mutate(Model& model, uint32_t seed) {
    random_.seed(seed);
    collect(model.graph);
    do {
      if (one_in(16) && !model.opsets.empty()) {
        pick(model.opsets).version = 1 + static_cast<int>(below(kNewestOpset));
      } else {
        change(one_in(2) && !model.functions.empty() ? pick(model.functions).body : model.graph);
      }
    } while (one_in(2));
  }

 private:
  size_t below(size_t end) { return random_() % end; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <typename Range>
  auto pick(Range& range) -> decltype(*range.begin()) {
    return *std::next(range.begin(), below(range.size()));
  }

  int64_t integer() {
    if (!one_in(3)) return static_cast<int64_t>(below(12)) - 3;
    constexpr std::array kBits{4, 5, 8, 15, 16, 20, 30, 31, 32, 33, 40, 52, 61, 62, 63, 63, 63};
    const uint64_t near_power = (uint64_t{1} << pick(kBits)) + below(3) - 1;
    return static_cast<int64_t>(one_in(3) ? 0 - near_power : near_power);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kOdd{
        Limits::quiet_NaN(), Limits::infinity(), Limits::max(), Limits::denorm_min(), 1e-9f, 0.3f};
    const float value = one_in(2) ? pick(kOdd) : static_cast<float>(integer());
    return one_in(4) ? -value : value;
  }

  int64_t size() {
    constexpr std::array kSizes{0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 65};
    return pick(kSizes);
  }

  ElementType element_type() {
    if (one_in(3)) return one_in(2) ? ElementType::kFloat32 : ElementType::kInt64;
    return static_cast<ElementType>(1 + below(static_cast<int>(ElementType::kFloat6E3M2)));
  }

  /// Adds, removes or replaces an item, or replaces all.
  template <typename T, typename Make>
  void change_list(std::vector<T>& list, const Make& make) {
    if (list.empty() || one_in(6)) {
      list.insert(list.begin() + below(list.size() + 1), make());
    } else if (one_in(6)) {
      list.erase(list.begin() + below(list.size()));
    } else if (one_in(8)) {
      list.assign(list.size(), make());
    } else {
      pick(list) = make();
    }
  }

  void change(Tensor& tensor) {
    if (!kRunnableTypes.kSet.contains(tensor.type())) return;
    if (one_in(8)) {
      const ElementType type = element_type();
      if (kRunnableTypes.kSet.contains(type)) tensor = convert(tensor, type);
    } else if (tensor.size() == 0 || one_in(3)) {
      Shape shape = tensor.shape();
      change_list(shape, [this] { return size(); });
      if (element_count(shape) > kMostElements) return;
      Tensor repeated(tensor.type(), shape);
      for (size_t i = 0; i < repeated.byte_size(); ++i) {
        repeated.data()[i] =
            tensor.size() == 0 ? std::byte{} : tensor.data()[i % tensor.byte_size()];
      }
      tensor = repeated;
    } else {
      const Tensor value =
          convert(kIntegers.kSet.contains(tensor.type()) ? Tensor::of<int64_t>({}, {integer()})
                                                         : Tensor::of<float>({}, {real()}),
                  tensor.type());
      tensor = tensor.clone();
      std::memcpy(tensor.data() + below(tensor.size()) * value.byte_size(), value.data(),
                  value.byte_size());
    }
  }

  void change(ValueType& type) {
    if (!type.content.empty()) return change(pick(type.content));
    if (one_in(5)) {
      type.element = element_type();
    } else if (!type.shape) {
      type.shape.emplace();
    } else {
      change_list(*type.shape, [this] {
        if (one_in(8)) return Dimension{.name = "n"};
        return Dimension{one_in(8) ? integer() : size()};
      });
    }
  }

  void change(AttributeValue& value) {
    if (auto* number = std::get_if<int64_t>(&value)) {
      *number = one_in(4) ? static_cast<int64_t>(element_type()) : integer();
    } else if (auto* scalar = std::get_if<float>(&value)) {
      *scalar = real();
    } else if (auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
      change_list(*integers, [this] { return integer(); });
    } else if (auto* reals = std::get_if<std::vector<float>>(&value)) {
      change_list(*reals, [this] { return real(); });
    } else if (auto* texts = std::get_if<std::vector<std::string>>(&value)) {
      change_list(*texts, [&] { return texts->empty() || one_in(4) ? "" : pick(*texts); });
    } else if (auto* text = std::get_if<std::string>(&value); text != nullptr && !text->empty()) {
      text->insert(below(text->size()), text->substr(below(text->size()), below(4)));
    } else if (auto* tensor = std::get_if<Tensor>(&value)) {
      change(*tensor);
    } else if (auto* subgraph = std::get_if<Subgraph>(&value)) {
      Graph graph = **subgraph;
      change(graph);
      *subgraph = std::make_shared<const Graph>(std::move(graph));
    }
  }

  void change_attributes(Node& node) {
    if (node.attributes.size() != 0 && !one_in(3)) {
      Attribute& attribute = pick(node.attributes);
      if (!one_in(8)) return change(attribute.value);
      return node.attributes.erase(std::string(attribute.name));
    }
    const auto kin = specimens_.find(node.op_type);
    if (kin == specimens_.end()) return;
    const Attributes& others = pick(kin->second).node.attributes;
    if (others.size() == 0) return;
    const Attribute& other = pick(others);
    node.attributes.set(other.name, other.value);
  }

  std::string new_name() { return "v" + std::to_string(below(100'000)); }

  std::string add_constant(Graph& graph, Tensor value) {
    graph.initializers.push_back({new_name(), std::move(value)});
    return graph.initializers.back().name;
  }

  /// One of the values that node number `place` can read.
  std::string value_before(const Graph& graph, size_t place) {
    if (place > 0 && !one_in(3)) {
      const Node& node = graph.nodes[one_in(2) ? place - 1 : below(place)];
      if (!node.outputs.empty()) return pick(node.outputs);
    }
    if (!graph.initializers.empty() && one_in(3)) return pick(graph.initializers).name;
    return graph.inputs.empty() ? "" : pick(graph.inputs).name;
  }

  void append_specimen(Graph& graph) {
    if (specimens_.empty() || graph.nodes.size() >= kMostNodes) return;
    auto [node, constants] = pick(pick(specimens_).second);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.has_input(i)) continue;
      node.inputs[i] = constants[i].type() == ElementType::kUndefined
                           ? value_before(graph, graph.nodes.size())
                           : add_constant(graph, constants[i]);
    }
    if (one_in(2)) graph.outputs.clear();
    for (std::string& name : node.outputs) {
      name = new_name();
      graph.outputs.push_back({name});
    }
    graph.nodes.push_back(std::move(node));
  }

  /// Has the node read a constant of an input's type and shape, which later changes can reach.
  void feed_constant(Graph& graph, std::string& name) {
    const auto input = std::ranges::find(graph.inputs, name, &Declaration::name);
    if (input == graph.inputs.end() || !kRunnableTypes.kSet.contains(input->type.element)) return;
    Shape shape;
    for (const Dimension& axis : input->type.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(axis.size.value_or(3));
    }
    if (element_count(shape) > kMostElements) return;
    Tensor value(ElementType::kInt8, shape);
    for (int8_t& number : value.values<int8_t>()) number = static_cast<int8_t>(below(3));
    value = convert(value, input->type.element);
    change(value);
    name = add_constant(graph, value);
  }

  /// The opposite: the same values, but known only in the run.
  void hide_constant(Graph& graph, size_t place, size_t input) {
    const Tensor* constant = constant_in(graph, graph.nodes[place].inputs[input]);
    if (constant == nullptr || graph.nodes.size() >= kMostNodes) return;
    // An input without axes is fed 1.
    graph.inputs.push_back(
        {new_name(), {ValueType::Kind::kTensor, constant->type(), std::vector<Dimension>()}});
    Node product{"Mul", {graph.nodes[place].inputs[input], graph.inputs.back().name}, {new_name()}};
    graph.nodes[place].inputs[input] = product.outputs[0];
    graph.nodes.insert(graph.nodes.begin() + place, std::move(product));
  }

  void change_wiring(Graph& graph, size_t place) {
    Node& node = graph.nodes[place];
    const size_t choice = node.inputs.empty() ? 0 : below(8);
    if (choice <= 1) {
      change_list(node.inputs, [&] { return one_in(4) ? "" : value_before(graph, place); });
    } else if (choice == 2) {
      change_list(node.outputs, [&] { return one_in(3) ? "" : new_name(); });
      graph.outputs.clear();
      for (const std::string& name : node.outputs) {
        if (!name.empty()) graph.outputs.push_back({name});
      }
    } else if (choice == 3 && !specimens_.empty()) {
      const Node& other = pick(pick(specimens_).second).node;
      node.op_type = other.op_type;
      node.domain = other.domain;
      node.attributes = other.attributes;
    } else if (choice == 4) {
      hide_constant(graph, place, below(node.inputs.size()));
    } else {
      feed_constant(graph, pick(node.inputs));
    }
  }

  void change(Graph& graph) {
    // A declared type would turn most changes into a mere mismatch.
    if (!one_in(8)) {
      for (Declaration& output : graph.outputs) output.type = {};
    }
    const size_t choice = below(10);
    if (choice <= 1 && !graph.inputs.empty()) return change(pick(graph.inputs).type);
    if (choice <= 4 && !graph.initializers.empty()) return change(pick(graph.initializers).value);
    if (choice == 9 || graph.nodes.empty()) return append_specimen(graph);
    if (one_in(3)) return change_wiring(graph, below(graph.nodes.size()));
    change_attributes(pick(graph.nodes));
  }

  void collect(const Graph& graph) {
    if (graph.nodes.empty()) return;
    Specimen specimen{pick(graph.nodes)};
    for (const std::string& name : specimen.node.inputs) {
      const Tensor* constant = constant_in(graph, name);
      specimen.constants.push_back(constant != nullptr ? *constant : Tensor());
    }
    if (find_operator(specimen.node) == nullptr && specimen.node.domain.empty()) return;
    std::vector<Specimen>& kin = specimens_[specimen.node.op_type];
    (kin.size() < kSpecimensOfOperator ? kin.emplace_back() : pick(kin)) = std::move(specimen);
  }

  std::minstd_rand random_;
  std::map<std::string, std::vector<Specimen>> specimens_;
};

}  // namespace

void mutate(Model& model, uint32_t seed) {
  static Mutator mutator;
  mutator.mutate(model, seed);
}

}  // namespace pellucid
