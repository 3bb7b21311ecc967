#include "tools/render/progress_bar.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <fmt/core.h>

#include "core/system/system.h"
#include "tools/render/table.h"

namespace pellucid {

ProgressBar::~ProgressBar() {
  if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
}

void ProgressBar::show(std::string_view stage, double share) {
  constexpr int kBarWidth = 30;
  if (!system::is_terminal(stderr)) return;
  std::string filled = bar(share, kBarWidth);
  filled.append(kBarWidth - display_width(filled), ' ');
  std::string line = fmt::format("{} [{}] {:3.0f}%", stage, filled, 100 * share);
  if (line == line_) return;
  const int width = static_cast<int>(display_width(line));
  width_ = std::max(width_, width);
  std::fprintf(stderr, "\r%s%*s", line.c_str(), width_ - width, "");
  line_ = std::move(line);
}

}  // namespace pellucid
