#include "tools/run/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "formats/array_file.h"
#include "ops/control/pieces.h"
#include "runtime/program.h"
#include "session/engine.h"
#include "tools/run/generated_inputs.h"

namespace pellucid {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// Of inputs or arrays.
template <typename Named>
std::string names_of(const std::vector<Named>& all) {
  std::string names;
  for (const Named& each : all) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", each.name);
  }
  return names.empty() ? "none" : names;
}

[[noreturn]] void fail_no_such_input(std::string_view option, const std::string& assignment,
                                     const std::vector<ValueInfo>& inputs) {
  const size_t equals = assignment.find('=');
  const std::string cause =
      equals == std::string::npos
          ? "it must start with an input's name and '='"
          : fmt::format("the model has no input '{}'", assignment.substr(0, equals));
  fail(ErrorKind::kInvalidArgument, "{} {}: {} (inputs: {})", option, assignment, cause,
       names_of(inputs));
}

/// The longest name of an input that "NAME=VALUE" starts with, or null.
const std::string* assigned_name(const std::string& assignment,
                                 const std::vector<ValueInfo>& inputs) {
  const std::string* name = nullptr;
  for (const ValueInfo& input : inputs) {
    const bool longer = name == nullptr || input.name.size() > name->size();
    if (longer && assignment.starts_with(input.name + '=')) name = &input.name;
  }
  return name;
}

/// Splits each "NAME=VALUE".
std::map<std::string, std::string> by_input(std::string_view option,
                                            const std::vector<std::string>& assignments,
                                            const std::vector<ValueInfo>& inputs) {
  std::map<std::string, std::string> values;
  for (const std::string& assignment : assignments) {
    const std::string* name = assigned_name(assignment, inputs);
    if (name == nullptr) fail_no_such_input(option, assignment, inputs);
    if (!values.try_emplace(*name, assignment.substr(name->size() + 1)).second) {
      fail(ErrorKind::kInvalidArgument, "{} names input '{}' twice", option, *name);
    }
  }
  return values;
}

/// Where an input's values are.
struct Source {
  std::string file;
  std::function<Tensor()> read;
};

struct Sources {
  std::map<std::string, Source> by_name;
  /// Tells of the first array that is named after no input; "" if there is none.
  std::string stray;
};

/// The array of that name, or else the only one.
Tensor read_array(const std::string& file, const std::string& name) {
  const std::vector<StoredArray> arrays = open_array_file(file);
  const auto found = std::ranges::find(arrays, name, &StoredArray::name);
  if (found != arrays.end()) return found->read();
  if (arrays.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "{} holds several arrays, and none of that name (arrays: {})",
         file, names_of(arrays));
  }
  return arrays.front().read();
}

/// Gives each array of `file` to the input that it is named after.
void add_arrays(const std::string& file, const std::vector<ValueInfo>& inputs, Sources& sources) {
  const std::vector<StoredArray> arrays = open_array_file(file);
  const size_t before = sources.by_name.size();
  for (const auto& [name, read] : arrays) {
    if (std::ranges::find(inputs, name, &ValueInfo::name) == inputs.end()) {
      if (sources.stray.empty()) sources.stray = fmt::format("{} holds '{}'", file, name);
    } else if (!sources.by_name.try_emplace(name, Source{file, read}).second) {
      fail(ErrorKind::kInvalidArgument, "--input names input '{}' twice", name);
    }
  }
  if (sources.by_name.size() > before) return;
  const bool is_nameless = arrays.size() == 1 && arrays.front().name.empty();
  fail(ErrorKind::kInvalidArgument, "--input {0}: {1}; write --input NAME={0} (inputs: {2})", file,
       is_nameless ? "its array has no name" : "no input is named like " + names_of(arrays),
       names_of(inputs));
}

/// Each argument is "NAME=FILE", or a file that names its arrays. The former take precedence.
Sources find_sources(const std::vector<std::string>& arguments,
                     const std::vector<ValueInfo>& inputs) {
  Sources sources;
  std::vector<std::string> assignments;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const bool is_file =
        argument.find('=') == std::string::npos ||
        (assigned_name(argument, inputs) == nullptr && std::filesystem::exists(argument, ignored));
    if (is_file) {
      add_arrays(argument, inputs, sources);
    } else {
      assignments.push_back(argument);
    }
  }
  for (const auto& named : by_input("--input", assignments, inputs)) {
    sources.by_name[named.first] = {named.second,
                                    [named] { return read_array(named.second, named.first); }};
  }
  return sources;
}

/// What a container holds in the end: tensors or maps. The name stays the input's.
ValueInfo innermost(const ValueInfo& input) {
  if (input.type == ElementType::kMap || input.content.empty()) return input;
  ValueInfo item = innermost(input.content[0]);
  item.name = input.name;
  return item;
}

/// Puts `item` into the containers around innermost().
Tensor contained(const ValueInfo& input, Tensor item) {
  if (input.type == item.type() || input.type == ElementType::kMap || input.content.empty()) {
    return item;
  }
  item = contained(input.content[0], std::move(item));
  return input.type == ElementType::kOptional ? Tensor::optional(item) : Tensor::sequence({item});
}

PreparedInput generated_input(const Engine& engine, const ValueInfo& input,
                              const std::optional<Shape>& shape, FreeDimensions& free_dimensions) {
  const ValueInfo item = innermost(input);
  if (item.type == ElementType::kMap) {
    const Tensor map =
        Tensor::map(Tensor(item.content.at(0).type, {0}), Tensor(item.content.at(1).type, {0}));
    return {.name = input.name, .tensor = contained(input, map), .generated = "an empty map"};
  }
  ChosenShape chosen = shape ? ChosenShape{*shape} : free_dimensions.choose(item);
  GeneratedInput values =
      generate_input(engine.program().structure(), input.name, item.type, chosen.shape);
  if (kContainers.contains(input.type)) {
    values.description = fmt::format("one {} {}, {}", name_of(item.type), to_string(chosen.shape),
                                     values.description);
  }
  return {.name = input.name,
          .tensor = contained(input, std::move(values.tensor)),
          .generated = std::move(values.description),
          .defaulted = std::move(chosen.defaulted)};
}

bool has_same_numbers(const Tensor& given, const Tensor& converted) {
  const auto is_same = [](double a, double b) { return a == b || (a != a && b != b); };
  // A double does not tell large integers apart.
  return std::ranges::equal(to_doubles(given), to_doubles(converted), is_same) &&
         (!kIntegers.kSet.contains(given.type()) ||
          to_integers(convert(converted, given.type())) == to_integers(given));
}

/// What the user gave for one input: values, a shape, both or neither.
struct Given {
  std::optional<PreparedInput> read;
  std::optional<Shape> shape;
};

/// Calls `action()`, and names the input in its errors.
template <typename Action>
auto for_input(const ValueInfo& input, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", input.name), error);
  }
}

Given given_for(const ValueInfo& input, const Sources& sources,
                const std::map<std::string, std::string>& shapes, const Feeds& tensors) {
  if (const auto fed = tensors.find(input.name); fed != tensors.end()) {
    PreparedInput read = given_input(input, fed->second);
    return {read, read.tensor.shape()};
  }
  Given given;
  if (shapes.contains(input.name)) given.shape = parse_shape(shapes.at(input.name));
  if (const auto source = sources.by_name.find(input.name); source != sources.by_name.end()) {
    const Tensor tensor = source->second.read();
    given.read = given_input(input, tensor, source->second.file);
    const Shape& stored = tensor.shape();
    if (given.shape && *given.shape != stored) {
      fail(ErrorKind::kInvalidArgument, "--shape says {}, but '{}' holds {}",
           to_string(*given.shape), given.read->file, to_string(stored));
    }
    given.shape = stored;
  }
  return given;
}

}  // namespace

PreparedInput given_input(const ValueInfo& input, Tensor tensor, const std::string& file) {
  PreparedInput prepared{.name = input.name, .file = file};
  const ValueInfo item = innermost(input);
  // From Python, a list of arrays comes as a sequence, and a dict's floats as float64.
  if (tensor.type() == ElementType::kSequence && !kContainers.contains(input.type) &&
      !tensor.items().empty()) {
    tensor = stacked(tensor.items(), 0);
  }
  if (tensor.type() == ElementType::kMap && item.type == ElementType::kMap &&
      tensor.items()[1].type() == ElementType::kFloat64) {
    tensor = Tensor::map(tensor.items()[0], convert(tensor.items()[1], item.content.at(1).type));
  }
  if (tensor.type() != item.type && kRunnableTypes.kSet.contains(tensor.type()) &&
      kRunnableTypes.kSet.contains(item.type)) {
    Tensor converted = convert(tensor, item.type);
    // NumPy makes float64 unless told otherwise. Any other loss is more likely the wrong file.
    if ((tensor.type() == ElementType::kFloat64 && item.type == ElementType::kFloat32) ||
        has_same_numbers(tensor, converted)) {
      prepared.converted_from = tensor.type();
      tensor = std::move(converted);
    }
  }
  prepared.tensor = contained(input, std::move(tensor));
  return prepared;
}

std::vector<PreparedInput> prepare_inputs(const Engine& engine, const InputRequest& request,
                                          const InputRules& rules) {
  std::vector<ValueInfo> inputs = engine.inputs();
  inputs.insert(inputs.end(), engine.optional_inputs().begin(), engine.optional_inputs().end());
  const Sources sources = find_sources(request.files, inputs);
  const auto shapes = by_input("--shape", request.shapes, inputs);
  for (const auto& [name, tensor] : request.tensors) {
    if (std::ranges::find(inputs, name, &ValueInfo::name) == inputs.end()) {
      fail(ErrorKind::kInvalidArgument, "the model has no input '{}' (inputs: {})", name,
           names_of(inputs));
    }
  }

  FreeDimensions free_dimensions(engine.program().structure());
  std::vector<Given> all_given;
  all_given.reserve(inputs.size());
  for (const ValueInfo& input : inputs) {
    Given given =
        for_input(input, [&] { return given_for(input, sources, shapes, request.tensors); });
    if (given.shape && rules.fed_by_loop.contains(input.name)) {
      fail(ErrorKind::kInvalidArgument, "input '{}' cannot be given: the decoding loop feeds it",
           input.name);
    }
    if (!given.shape && rules.shapes.contains(input.name) && sources.stray.empty()) {
      given.shape = rules.shapes.at(input.name);
    }
    if (given.shape) free_dimensions.learn(innermost(input), *given.shape);
    all_given.push_back(std::move(given));
  }

  std::vector<PreparedInput> prepared;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueInfo& input = inputs[index];
    Given& given = all_given[index];
    if (rules.fed_by_loop.contains(input.name)) continue;
    if (given.read) {
      prepared.push_back(std::move(*given.read));
    } else if (given.shape || index < engine.inputs().size()) {
      // A misspelt name must not end in a run on random values.
      if (!given.shape && !sources.stray.empty()) {
        fail(ErrorKind::kInvalidArgument,
             "{}, which is no input, while input '{}' is not given; rename the array, or give that "
             "input with --input or --shape",
             sources.stray, input.name);
      }
      prepared.push_back(for_input(
          input, [&] { return generated_input(engine, input, given.shape, free_dimensions); }));
    }
  }
  return prepared;
}

Feeds feeds_of(const std::vector<PreparedInput>& inputs) {
  Feeds feeds;
  for (const PreparedInput& input : inputs) feeds.emplace(input.name, input.tensor);
  return feeds;
}

Shape parse_shape(std::string_view text) {
  std::string_view rest = trimmed(text);
  const bool bracketed = (rest.starts_with('[') && rest.ends_with(']')) ||
                         (rest.starts_with('(') && rest.ends_with(')'));
  if (bracketed) rest = trimmed(rest.substr(1, rest.size() - 2));

  Shape shape;
  // Within brackets a comma may come last, as in Python's "(3,)".
  for (bool more = true; more && !(bracketed && rest.empty());) {
    const size_t separator = rest.find_first_of(bracketed ? "," : "xX,");
    const std::string_view digits = trimmed(rest.substr(0, separator));
    int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc() || end != digits.data() + digits.size() || size < 0) {
      fail(ErrorKind::kInvalidArgument, "'{}' is not a shape: write it like 1x3x224x224", text);
    }
    shape.push_back(size);
    more = separator != std::string_view::npos;
    if (more) rest.remove_prefix(separator + 1);
  }
  return shape;
}

std::map<std::string, Shape> parse_input_shapes(const std::vector<std::string>& assignments,
                                                const std::vector<ValueInfo>& inputs) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, text] : by_input("--shape", assignments, inputs)) {
    shapes.emplace(name, parse_shape(text));
  }
  return shapes;
}

}  // namespace pellucid
