#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace pellucid {

/// From the line that makes a value to those that read it, which follow in order. Lines count
/// from 0.
struct Link {
  size_t source = 0;
  std::vector<size_t> readers;
};

/// Printable `text` with each link drawn down its right margin, short links nearest to the text.
std::string with_links(std::string_view text, std::vector<Link> links);

}  // namespace pellucid
