#pragma once

#include <string>
#include <vector>

#include "pass/rewriter.h"

namespace pt2opt {

/// Where `extract` cuts: the values that its options name.
struct Cut {
  /// A value at a position in straightLine(). The value is always an origin; see originOf().
  struct Point {
    Value* value;
    size_t position;
  };

  /// A call whose result can be read off dimension `dim` of `inputs[input]`, so that the part does
  /// not need the tensors that it comes from now.
  struct SizeRead {
    Node* call;
    size_t input;
    int64_t dim;
  };

  /// Both throw a usage error for a name that is neither a value nor a module.
  static Cut between(const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, Rewriter& rewriter);
  static Cut around(const std::string& module, Rewriter& rewriter);

  std::vector<Point> inputs;
  /// Empty if the program keeps its results.
  std::vector<Point> results;
  std::vector<SizeRead> sizeReads;
};

}  // namespace pt2opt
