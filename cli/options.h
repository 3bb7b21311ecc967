#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.h"
#include "tools/generate/loaded_decoder.h"
#include "tools/run/setup.h"

namespace pellucid::cli {

/// An option that takes a whole number in [1, most].
Option count_option(std::string name, std::string help, int most, int& target);
Option count_option(std::string name, std::string help, int most, std::optional<int>& target);

/// An option that takes one of `choices`, and hands `set` its position.
Option choice_option(std::string name, std::span<const std::string_view> choices, std::string help,
                     std::function<void(size_t)> set);

/// The value of an option that bounds an error: a number from 0 up.
double parse_error(std::string_view option, const std::string& text);

/// `--level`, `--disable-pass` and `--nchwc-block`.
Option level_option(SessionOptions& target);
Option disable_pass_option(SessionOptions& target);
Option nchwc_block_option(SessionOptions& target);

/// The arguments of every command that runs a model.
struct ModelArguments {
  ModelRequest request;
  bool json = false;

  /// The options that set them, with the command's `own` among them.
  std::vector<Option> options(std::vector<Option> own);
  /// Two of those, for a command that takes fewer.
  Option model_option();
  Option json_option();
  /// `--data`, for the commands that time a model.
  Option data_option();
};

/// `--prompt` and `--generate`.
struct GenerationArguments {
  std::optional<int> prompt;
  std::optional<int> steps;

  /// The two options, after the command's `own`.
  std::vector<Option> options(std::vector<Option> own);
  /// None unless they are given.
  std::optional<GenerationLength> length() const { return generation_length(prompt, steps); }
};

}  // namespace pellucid::cli
