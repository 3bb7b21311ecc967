#include "tools/render/html.h"

#include <filesystem>

#include "assets/report.css.h"
#include "core/fail.h"
#include "core/system/system.h"
#include "formats/stored_tensor.h"
#include "tools/render/names.h"
#include "tools/render/terminal.h"

namespace pellucid {

std::string html_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string html_fragment(std::string_view id, std::initializer_list<std::string_view> styles,
                          std::string_view body) {
  std::string sheet(assets::kReportCss);
  for (const std::string_view style : styles) sheet += style;
  return fmt::format("<style>\n{}</style>\n<div class=\"pellucid\" id=\"{}\">\n{}</div>\n", sheet,
                     html_escaped(id), body);
}

std::string html_page(std::string_view title, std::string_view fragment) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{}</title>
</head>
<body class="pellucid-page">
{}</body>
</html>
)",
                     html_escaped(title), fragment);
}

void require_page_or_nothing(const std::string& path) {
  system::require_place_for(path);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const system::MappedFile file(path);
    const std::string start = lower_case(std::string(as_text(file.bytes()).substr(0, 16)));
    if (!start.empty() && !start.starts_with("<!doctype html") && !start.starts_with("<html")) {
      fail(ErrorKind::kInvalidArgument, "{} exists and is not an HTML page, so it is not replaced",
           path);
    }
  }
}

void write_html_file(const std::string& path, std::string_view page) {
  require_page_or_nothing(path);
  system::write_file(path, [&](const system::Sink& sink) { sink(page); });
}

}  // namespace pellucid
