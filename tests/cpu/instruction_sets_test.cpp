#include "cpu/instruction_sets.h"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>
#include <string>

#include "support/tensors.h"

namespace pellucid::cpu {
namespace {

constexpr auto kSets = std::to_array<InstructionSet>({
    {"plain", nullptr, true},
    {"wide", nullptr, true},
    {"absent", nullptr, false},
});

TEST(InstructionSets, TheDefaultIsTheBestThatIsAvailable) {
  EXPECT_EQ(choose_instruction_set(kSets, "").name, "wide");
}

TEST(InstructionSets, AnyAvailableOneCanBeNamed) {
  EXPECT_EQ(choose_instruction_set(kSets, "plain").name, "plain");
}

TEST(InstructionSets, OthersAreRefusedWithTheChoices) {
  EXPECT_TRUE(test::fails_with(ErrorKind::kInvalidArgument,
                               "cannot run here; this processor has: plain, wide",
                               [] { choose_instruction_set(kSets, "absent"); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::kInvalidArgument,
                               "'mmx', which is not an instruction set",
                               [] { choose_instruction_set(kSets, "mmx"); }));
}

#if defined(__x86_64__)
TEST(InstructionSets, EachIsCheckedForAllThatItsCompilerFlagsAllow) {
  const std::map<std::string_view, std::string> allowed{
#include "allowed_features.inc"
  };
  for (const InstructionSet& set : instruction_sets()) {
    std::istringstream macros(allowed.at(set.name));
    int checked = 0;
    for (std::string macro; macros >> macro;) {
      // These follow from FMA and from AVX-512.
      if (macro.starts_with("__FP_FAST_FMA") || macro.starts_with("__EVEX")) continue;
      EXPECT_EQ(std::ranges::count(set.features, macro, &ProcessorFeature::macro), 1)
          << set.name << " may use " << macro;
      ++checked;
    }
    EXPECT_GE(checked, 7) << set.name;
  }
}
#endif

}  // namespace
}  // namespace pellucid::cpu
