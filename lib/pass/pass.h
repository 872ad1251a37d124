#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pt2opt {

class Rewriter;

struct OptionSpec {
  /// A List may be given several times.
  enum class Type : uint8_t { Flag, Size, Number, Text, List };

  std::string name;
  Type type = Type::Flag;
  /// What its value looks like in help, such as "GLOB"; "a|b" for a choice.
  std::string placeholder;
  /// Empty for none.
  std::string fallback;
  std::string help;
};

/// The options of one pass in a pipeline, already checked against its specs.
class Options {
 public:
  bool flag(std::string_view name) const { return text(name) == "true"; }
  int64_t size(std::string_view name) const;
  double number(std::string_view name) const;
  /// Empty if it was not given and has no default.
  std::string text(std::string_view name) const {
    return list(name).empty() ? "" : list(name).back();
  }
  const std::vector<std::string>& list(std::string_view name) const;

  std::map<std::string, std::vector<std::string>, std::less<>> values;
};

/// What a pass keeps of a program's results, from the strictest promise to the loosest.
enum class Exactness : uint8_t {
  /// Every bit.
  Exact,
  /// The mathematics, though floats may round differently.
  Rounding,
  /// It trades precision for size or speed.
  Lossy,
};

/// "exact", "rounding" or "lossy".
std::string_view nameOf(Exactness exactness);

/// All that the command line, the help and the manual know of a pass.
struct Pass {
  std::string name;
  /// One line.
  std::string summary;
  /// A paragraph of Markdown.
  std::string description;
  std::vector<OptionSpec> options;
  std::function<void(Rewriter&, const Options&)> run;
  Exactness exactness = Exactness::Exact;
  /// It leaves no inline constants. The runner calls such a pass for RunSettings::liftsAtEnd.
  bool liftsInlineConstants = false;
  /// The heading that it is listed under, such as "Fold constants".
  std::string job = {};
  /// It suits PyTorch's own kernels, and would slow another target down or break it.
  bool isOnlyForPyTorch = false;
};

/// A name for a list of passes, which is repeated until it changes nothing more.
struct NamedPipeline {
  std::string name;
  std::string summary;
  std::string passes;
  /// The back end that it is for, as `for=` names one; empty for any.
  std::string target = {};
};

struct PassTable {
  /// Names ignore case and treat `_` as `-`. Null if there is none.
  const Pass* findPass(std::string_view name) const;
  const NamedPipeline* findPipeline(std::string_view name) const;
  /// A usage error that suggests the nearest name.
  [[noreturn]] void refuse(std::string_view name) const;

  std::vector<Pass> passes;
  std::vector<NamedPipeline> pipelines;
};

/// Lower case, with `-` for `_`.
std::string canonicalName(std::string_view name);

}  // namespace pt2opt
