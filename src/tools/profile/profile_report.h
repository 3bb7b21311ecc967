#pragma once

#include <optional>
#include <string>

#include "tools/profile/profile.h"
#include "tools/profile/profile_generation.h"
#include "tools/render/terminal.h"

namespace pellucid {

/// What a row of the profile table stands for.
enum class Grouping { kOperator, kNode, kModule };

struct ProfileView {
  /// Without one, the text has the operators and then the nodes, and CSV has the nodes.
  std::optional<Grouping> grouping;
  /// The rows of a table in the text, before one for the rest.
  int most_rows = 12;
  /// See Profile::modules().
  int module_depth = 2;
};

/// First and mean times and shares add up to their totals, to the last digit printed.
std::string profile_text(const Profile& profile, const ProfileView& view, Palette palette);

/// Has every row.
std::string profile_csv(const Profile& profile, const ProfileView& view);

/// Has every row of every grouping.
std::string profile_json(const Profile& profile, int module_depth);

// The same for each phase, after the speed of both. In CSV the phase is a further, first column.
std::string profile_text(const GenerationProfile& profile, const ProfileView& view,
                         Palette palette);
std::string profile_csv(const GenerationProfile& profile, const ProfileView& view);
std::string profile_json(const GenerationProfile& profile, int module_depth);

}  // namespace pellucid
