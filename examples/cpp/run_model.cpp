// Runs a float32 model once on ones, prints the start of each output, and writes a trace.
//
//     run_model MODEL

#include <algorithm>
#include <cstddef>
#include <exception>
#include <iostream>
#include <ranges>
#include <string>
#include <vector>

#include <pellucid/pellucid.h>

namespace {

/// A free dimension gets the size 1.
pellucid::Tensor ones_for(const pellucid::ValueInfo& input) {
  pellucid::Shape shape;
  if (input.shape) {
    for (const pellucid::Dimension& each : *input.shape) shape.push_back(each.size.value_or(1));
  }
  pellucid::Tensor tensor(pellucid::ElementType::kFloat32, shape);
  std::ranges::fill(tensor.values<float>(), 1.0F);
  return tensor;
}

void run(const std::string& path) {
  pellucid::Session session(path, {.enable_profiling = true});
  pellucid::Feeds feeds;
  for (const pellucid::ValueInfo& input : session.inputs()) feeds[input.name] = ones_for(input);

  const std::vector<pellucid::Tensor> outputs = session.run(feeds);
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::cout << session.outputs()[i].name << ':';
    for (const float value : outputs[i].values<float>() | std::views::take(5)) {
      std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
  std::cout << "trace: " << session.end_profiling() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL\n";
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
