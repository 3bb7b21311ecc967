#include "core/system/memory_budget.h"

#include <functional>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/system/limits.h"
#include "core/tensor/containers.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

Tensor mebibytes(int64_t count) { return {ElementType::kUint8, {count * kMebibyte}}; }

testing::AssertionResult is_refused(const std::function<void()>& work) {
  return fails_with(ErrorKind::kRuntime, "PELLUCID_MAX_MEMORY", work);
}

/// Leaves room for 10 MiB, and checks that each test gives back what it took.
class MemoryBudget : public testing::Test {
 protected:
  void SetUp() override { set_limits({.memory = held_before_ + 10 * kMebibyte}); }

  void TearDown() override {
    set_limits(usual_);
    EXPECT_EQ(held_bytes(), held_before_);
  }

 private:
  Limits usual_ = limits();
  size_t held_before_ = held_bytes();
};

TEST_F(MemoryBudget, TensorsCountWhileTheyLive) {
  Tensor first = mebibytes(6);
  EXPECT_TRUE(is_refused([] { mebibytes(6); }));
  first = {};
  EXPECT_EQ(mebibytes(6).size(), 6 * kMebibyte);
  EXPECT_TRUE(is_refused([] { require_room(size_t{1} << 62, 8); }));
}

TEST_F(MemoryBudget, StringsAndSequencesCount) {
  EXPECT_TRUE(is_refused([] { return Tensor(ElementType::kString, {kMebibyte}); }));
  const Tensor text = Tensor::of<std::string>({}, {std::string(kMebibyte, 'x')});
  const Tensor repeats = Tensor::sequence(std::vector(11, text));
  EXPECT_TRUE(is_refused([&] { return repeats.clone(); }));
  EXPECT_TRUE(is_refused([&] {
    Tensor sequence = Tensor::sequence({});
    for (int i = 0; i < kMebibyte; ++i) sequence = appended(sequence, text);
  }));
}

TEST_F(MemoryBudget, TablesAddUpWithinAScope) {
  for (int i = 0; i < 2; ++i) {
    const TableScope scope;
    count_table(kMebibyte, 6);
    EXPECT_TRUE(is_refused([] { count_table(kMebibyte, 6); }));
  }
}

template <typename Exception>
void throw_in_context(const Exception& exception) {
  try {
    throw exception;
  } catch (const std::exception&) {
    rethrow_caught_in("here");
  }
}

TEST(FailedAllocations, BecomeErrors) {
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "here: out of memory",
                         [] { throw_in_context(std::bad_alloc()); }));
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "here: out of memory",
                         [] { throw_in_context(std::length_error("vector")); }));
  EXPECT_THROW(throw_in_context(std::out_of_range("other")), std::out_of_range);
}

}  // namespace
}  // namespace pellucid::test
