#include "cpu/instruction_sets.h"

#include <array>

#include "support/tensors.h"

namespace pellucid::cpu {
namespace {

constexpr auto kSets = std::to_array<InstructionSet>({
    {"plain", nullptr, true, true},
    {"wide", nullptr, true, true},
    {"untested", nullptr, true, false},
    {"absent", nullptr, false, true},
});

TEST(InstructionSets, TheDefaultIsTheBestThatIsAvailableAndProven) {
  EXPECT_EQ(choose_instruction_set(kSets, "").name, "wide");
}

TEST(InstructionSets, AnyAvailableOneCanBeNamed) {
  EXPECT_EQ(choose_instruction_set(kSets, "plain").name, "plain");
  EXPECT_EQ(choose_instruction_set(kSets, "untested").name, "untested");
}

TEST(InstructionSets, OthersAreRefusedWithTheChoices) {
  EXPECT_TRUE(test::fails_with(ErrorKind::kInvalidArgument,
                               "cannot run here; this processor has: plain, wide, untested",
                               [] { choose_instruction_set(kSets, "absent"); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::kInvalidArgument,
                               "'mmx', which is not an instruction set",
                               [] { choose_instruction_set(kSets, "mmx"); }));
}

}  // namespace
}  // namespace pellucid::cpu
