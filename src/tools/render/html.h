#pragma once

// What every HTML report shares. A report is one file that loads nothing.

#include <initializer_list>
#include <string>
#include <string_view>

namespace pellucid {

/// Any text, made printable and safe both between tags and in a quoted attribute.
std::string html_escaped(std::string_view text);

/// Markup that a page of any kind can hold: `body` in an element with the id `id`, after the common
/// style sheet and the report's own. The styles apply within that element only.
std::string html_fragment(std::string_view id, std::initializer_list<std::string_view> styles,
                          std::string_view body);

/// A whole page around a fragment.
std::string html_page(std::string_view title, std::string_view fragment);

/// Throws if no page can be written at `path`, or it holds anything else: a slip on the command
/// line must not cost a model.
void require_page_or_nothing(const std::string& path);

/// Writes a page whole or not at all. It replaces only an earlier page.
void write_html_file(const std::string& path, std::string_view page);

}  // namespace pellucid
