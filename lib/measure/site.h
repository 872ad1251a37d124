#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace pt2opt {

/// Where a call is, in words that outlast the program.
struct Site {
  static Site of(const Node& call, std::string name);
  static Site of(const Node& call) { return of(call, call.name()); }

  std::string name;
  std::string op;
  /// Empty for the root module, and where the file does not say.
  std::string module;
  std::string sourceLine;
};

/// "mul_3 (aten.mul.Tensor) in layers.1.mlp".
std::string toString(const Site& site);

/// A module's path with `*` for each index, so that repeated layers count as one: "layers.*.mlp".
std::string modulePattern(std::string_view path);

}  // namespace pt2opt
