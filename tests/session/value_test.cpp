// On the host. tests/gpu/test_cuda_sessions.py covers values on a device.

#include "session/value.h"

#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "support/tensors.h"

namespace pellucid::test {
namespace {

TEST(Value, StartsAsZerosOrEmptyStrings) {
  EXPECT_TRUE(
      is_close(Value::zeros(ElementType::kFloat32, {1, 2}).tensor(), floats({1, 2}, {0, 0}), 0));
  EXPECT_EQ(Value::zeros(ElementType::kString, {2}).tensor().values<std::string>()[1], "");
  EXPECT_EQ(Value::zeros(ElementType::kInt8, {3, 0}).description(), "int8 [3, 0]");
}

TEST(Value, WritesBorrowedMemoryAndKeepsItsOwnerAlive) {
  auto memory = std::make_shared<std::vector<float>>(2);
  const std::weak_ptr<std::vector<float>> watched = memory;
  {
    Value value = Value::borrow(ElementType::kFloat32, {2}, memory->data(), kHost, memory);
    memory.reset();
    const Tensor before = value.copy_to_host();
    value.update(Value(floats({1, 2}, {3, 4})));
    EXPECT_EQ(*watched.lock(), (std::vector<float>{3, 4}));
    EXPECT_TRUE(is_close(before, floats({2}, {0, 0}), 0));
  }
  EXPECT_TRUE(watched.expired());
}

TEST(Value, IsUpdatedFromMemoryThatOverlapsItsOwn) {
  std::vector<float> memory = {1, 2, 3, 4};
  Value::borrow(ElementType::kFloat32, {3}, &memory[1])
      .update(Value::borrow(ElementType::kFloat32, {3}, memory.data()));
  EXPECT_EQ(memory, (std::vector<float>{1, 1, 2, 3}));
}

TEST(Value, IsUpdatedWithStrings) {
  const std::string text(100, 'a');
  Value value = Value::zeros(ElementType::kString, {1});
  value.update(Value(Tensor::of<std::string>({1}, {text})));
  EXPECT_EQ(value.tensor().values<std::string>()[0], text);
}

TEST(Value, ReinterpretsItsBitsInPlace) {
  const Value one(floats({1}, {1}), kHost, Value::Access::kReadOnly);
  const Value bits = one.reinterpreted(ElementType::kInt32);
  EXPECT_EQ(bits.tensor().data(), one.tensor().data());
  EXPECT_EQ(bits.tensor().values<int32_t>()[0], 0x3F800000);
  EXPECT_TRUE(bits.is_read_only());
}

TEST(Value, TellsContainersApart) {
  const Tensor item = floats({1}, {1});
  EXPECT_TRUE(Value(Tensor::optional(item)).is_tensor());
  EXPECT_FALSE(Value(Tensor::optional({})).has_value());
  EXPECT_TRUE(Value(Tensor::optional(Tensor::sequence({item}))).is_tensor_sequence());
  const Value maps(Tensor::sequence({Tensor::map(integers({7}), item)}));
  EXPECT_FALSE(maps.is_tensor_sequence());
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "a sequence is not a tensor",
                         [&] { maps.tensor(); }));
}

TEST(Value, NamesEachMistake) {
  const auto refuses = [](const char* part, const auto& action) {
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, part, action));
  };
  Value value(floats({2}, {1, 2}));
  refuses("float32 [2] cannot be updated from int64 [2]",
          [&] { value.update(Value(integers({1, 2}))); });
  refuses("from float32 [1]", [&] { value.update(Value(floats({1}, {1}))); });
  refuses("read-only",
          [&] { Value(value.tensor(), kHost, Value::Access::kReadOnly).update(value); });
  refuses("float32 and int8 differ in size", [&] { value.reinterpreted(ElementType::kInt8); });
  refuses("negative size", [] { Value::zeros(ElementType::kFloat32, {-1}); });
  refuses("null", [] { Value::borrow(ElementType::kFloat32, {1}, nullptr); });
  refuses("strings cannot be bound", [] { Value::borrow(ElementType::kString, {0}, nullptr); });
  refuses("strings cannot be put on a GPU", [] { Value::zeros(ElementType::kString, {1}, 0); });
  refuses("ONNX type 61", [] { tensor_type_numbered(61); });
  refuses("no device 'tpu'", [] { find_location("tpu", 0); });
  refuses("no device cuda:-1", [] { find_location("CUDA", -1); });
}

}  // namespace
}  // namespace pellucid::test
