#include <filesystem>

#include <gtest/gtest.h>

#include "core/numeric/convert.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr size_t kSmallLimit = 2000;

/// A large weight of no round size, a small one, and a large one in an attribute.
Model model_of(uint32_t seed) {
  Random random(seed);
  Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.initializers = {{"large", random.tensor({3, 333})}, {"small", random.tensor({2})}};
  model.graph.nodes = {
      {.op_type = "Constant", .outputs = {"y"}, .attributes = {{"value", random.tensor({500})}}}};
  model.graph.outputs = {{"y"}};
  return model;
}

void expect_weights(const std::string& path, const Model& expected) {
  const Graph graph = read_onnx_file(path).graph;
  ASSERT_EQ(graph.initializers.size(), 2U);
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_TRUE(is_close(graph.initializers[i].value, expected.graph.initializers[i].value, 0));
  }
  EXPECT_TRUE(is_close(graph.nodes.at(0).attributes.required<Tensor>("value"),
                       expected.graph.nodes[0].attributes.required<Tensor>("value"), 0));
}

TEST(OnnxWriter, UsesExternalDataOnlyAboveTheLimit) {
  const TemporaryFolder folder;
  const std::string path = folder.path("m.onnx");
  EXPECT_EQ(write_onnx_file(path, model_of(1)), "");
  const size_t size = folder.read("m.onnx").size();
  EXPECT_EQ(write_onnx_file(path, model_of(1), size), "");
  EXPECT_EQ(folder.entry_count(), 1);
  expect_weights(path, model_of(1));

  EXPECT_EQ(write_onnx_file(path, model_of(1), size - 1), path + ".data");
  EXPECT_LT(folder.read("m.onnx").size(), 400U);
  EXPECT_EQ(folder.read("m.onnx.data").size(), 4096U + 3996U);
  expect_weights(path, model_of(1));
}

TEST(OnnxWriter, SharesEqualDataAndReplacesNone) {
  const TemporaryFolder folder;
  const std::string path = folder.path("m.onnx");
  write_onnx_file(path, model_of(1), kSmallLimit);
  EXPECT_EQ(write_onnx_file(path, model_of(1), kSmallLimit), path + ".data");
  const std::string copy = folder.write("copy.onnx", folder.read("m.onnx"));

  EXPECT_EQ(write_onnx_file(path, model_of(2), kSmallLimit), path + ".2.data");
  expect_weights(path, model_of(2));
  expect_weights(copy, model_of(1));
}

TEST(OnnxWriter, PacksNarrowElementsInExternalData) {
  std::vector<int64_t> values(4001);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % 15 - 8;
  Model model{.ir_version = 10, .opsets = {{"", 21}}};
  model.graph.initializers = {{"w", convert(Tensor::of({4001}, values), ElementType::kInt4)}};
  model.graph.outputs = {{"w"}};

  const TemporaryFolder folder;
  write_onnx_file(folder.path("m.onnx"), model, kSmallLimit);
  EXPECT_EQ(folder.read("m.onnx.data").size(), 2001U);
  EXPECT_EQ(to_integers(read_onnx_file(folder.path("m.onnx")).graph.initializers.at(0).value),
            values);
}

TEST(OnnxWriter, AFailureLeavesNoDataBehind) {
  const TemporaryFolder folder;
  const std::string path = folder.path("m.onnx");
  std::filesystem::create_directory(path);
  EXPECT_TRUE(fails_with(ErrorKind::kIo, "m.onnx",
                         [&] { write_onnx_file(path, model_of(1), kSmallLimit); }));
  EXPECT_EQ(folder.entry_count(), 1);
}

}  // namespace
}  // namespace pellucid::test
