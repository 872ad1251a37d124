#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// How a program's flat inputs or results nest for its caller, read from PyTorch's pytree JSON.
/// The order of a plain dict's keys does not count.
struct CallStructure {
  static CallStructure ofInputs(const Program& program);
  static CallStructure ofResults(const Program& program);

  /// False if the file has no tree that fits its graph. The leaves are then taken in their order.
  bool isKnown = false;
  /// The nesting, with `*` for each leaf and with dicts sorted by key: `({"a": *, "b": [*, *]},)`.
  std::string outline;
  /// The same with each leaf's place in the flat order: `({"a": 2, "b": [0, 1]},)`.
  std::string numbered;
  /// Those places, in the order in which the outline has the leaves.
  std::vector<size_t> order;
  /// The dict keys that lead to each leaf, in the flat order.
  std::vector<std::vector<std::string>> keys;
};

/// How guards refer to each user input: `L['x']`, `L['cache'][0]`. Empty for one in a container
/// that is neither a sequence nor a dict.
std::vector<std::string> pathsOfInputs(const Program& program);

/// Where each result lies in what the caller gets: `0`, `logits`, `past.0.1`. A lone one is `0`.
/// Should two come to the same path, the later one gets a `'`.
std::vector<std::string> pathsOfResults(const Program& program);

/// How `forward` takes its arguments.
struct ForwardArguments {
  /// PyTorch's pytree JSON.
  std::string tree;
  /// Empty if the file does not name them.
  std::vector<std::string> names;
};

/// The program's arguments without the user input at index `place`. Nothing if its container cannot
/// lose an item, as a named tuple cannot, or if the nesting is unknown.
std::optional<ForwardArguments> argumentsWithout(const Program& program, size_t place);

/// The conditions that PyTorch checks on the inputs of each call, as Python expressions.
std::vector<std::string> guardsOf(const Program& program);

}  // namespace pt2opt
