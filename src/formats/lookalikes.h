#pragma once

// Says what a file is when it is not what was wanted. Each function throws kInvalidFile if it knows
// the content, and returns otherwise.

#include <string_view>

namespace pellucid {

/// A Git LFS pointer or a web page, by signatures too long for raw numbers to match by chance.
void fail_if_placeholder(std::string_view bytes);

// These are only for a file that failed to load: a valid one can match a signature by chance.

/// Nothing at all, a Git LFS pointer or a web page.
void fail_if_failed_download(std::string_view bytes);

/// Those, and the formats that people mistake for an ONNX model.
void fail_if_mistaken_for_model(std::string_view bytes);
/// A model in one of ONNX's text forms. `bytes` may be only the file's start.
void fail_if_model_as_text(std::string_view bytes);

/// An image, a sound, or numbers as text, with a line of Python that makes an array of it.
void fail_if_mistaken_for_array(std::string_view bytes, std::string_view path);

}  // namespace pellucid
