#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "eval/backend.h"
#include "ir/program.h"

/// The text form of a program, which people read and edit. docs/reference/text.md gives its
/// grammar.
namespace pt2opt::text {

inline constexpr int64_t kVersion = 1;

/// The tensors whose `values` stand in the text itself, by FQN. They have nothing to do with
/// InputKind::Inline.
using EmbeddedTensors = std::map<std::string, Tensor, std::less<>>;

struct Parsed {
  /// Its state is still empty.
  Program program;
  EmbeddedTensors tensors;
  /// The JSON of the `package` line; empty if there is none.
  std::string manifest;
  /// The `input` lines are not those that pt2opt wrote.
  bool hasNewInputs = false;
  std::vector<std::string> warnings;
};

/// Whether `start`, the first bytes of a file, look like a text.
bool startsLikeText(std::string_view start);

/// Reads UTF-8, and checks each line that pt2opt did not write. Only for those does it ask for the
/// back end. A mistake is an input error that starts with "path:line:column:".
Parsed parse(std::string_view content, const std::string& path,
             const std::function<Backend&()>& backend);

/// Whether print() can spell out the values, and they are few enough to read.
bool fitsInline(const Tensor& tensor);

/// All of the program but its state, of which it shows only `tensors`.
std::string print(const Program& program, const EmbeddedTensors& tensors,
                  std::string_view manifest);

}  // namespace pt2opt::text
