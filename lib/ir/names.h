#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// Ends the name of a folded tensor. In a file without notes on its weights, nothing else tells
/// one.
inline constexpr const char* kFoldedSuffix = "_fused_const";

/// Hands out names that are free in a program and that PyTorch can use as Python identifiers.
class NameSupply {
 public:
  explicit NameSupply(const Program& program);

  /// A name that no graph has yet: `wanted`, or else `wanted_1`, `wanted_2`, ...
  std::string valueName(std::string_view wanted) { return values_.take(wanted); }
  /// An FQN that no attribute of the root module has yet, chosen in the same way.
  std::string fqn(std::string_view wanted) { return attributes_.take(wanted); }
  /// The name of an input for `fqn`, with PyTorch's prefix for its kind.
  std::string inputName(InputKind kind, std::string_view fqn);
  /// Keeps valueName() from handing out `name`.
  void reserve(std::string name) { values_.taken.insert(std::move(name)); }

 private:
  struct Scope {
    std::string take(std::string_view wanted);

    std::unordered_set<std::string> taken;
    std::unordered_map<std::string, int> lastSuffix;
  };

  Scope values_;
  Scope attributes_;
};

/// Whether a value or a call of the graph itself has this name.
bool definesName(const Graph& graph, std::string_view name);

/// The word that export names a call by: "add" for "aten.add.Tensor".
std::string_view stemOf(const Node& call);

/// Whether a glob matches the call's operator, with or without its overload, or its target. It may
/// be spelt `aten::add`, as in PyTorch's errors.
bool matchesOperator(const std::vector<std::string>& globs, const Node& node);
/// The same for an operator such as "aten.add.Tensor".
bool matchesOperator(const std::vector<std::string>& globs, const std::string& op);

/// Whether a glob matches the call's operator, its name, a result's name or an enclosing module.
bool matchesNode(const std::vector<std::string>& globs, const Node& node);

/// Whether a glob matches the input's name, its FQN or a module that owns it.
bool matchesInput(const std::vector<std::string>& globs, const Value& input);

/// The globs that match no call and no input, which are likely to be misspelt.
std::vector<std::string> idleGlobs(const std::vector<std::string>& globs, const Program& program);

}  // namespace pt2opt
