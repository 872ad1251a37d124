#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/sym_expr.h"
#include "ir/tensor.h"

namespace pt2opt {

/// A value as it is at one moment of a call. The moment matters where it is written in place.
struct Tap {
  /// As uniqueNames() has it.
  std::string value;
  /// An index into straightLine(); its size stands for the end.
  size_t moment = 0;
};

/// How a program relates to what it was before an edit: which calls of the two have to agree, and
/// in what. By default they are called alike, and have to agree in everything.
struct Correspondence {
  /// The program has become a part of what it was.
  struct Part {
    /// What the whole has in the place of each user input of the part.
    std::vector<Tap> inputs;
    /// The same for its results; empty if they are those of the whole.
    std::vector<Tap> results;
  };

  /// The dynamic sizes that were given a value.
  SymbolValues fixedSymbols;
  /// The inputs that have become constants, by name. A number stands for a tensor full of it.
  std::map<std::string, Leaf> fixedInputs;
  std::optional<Part> part;
  /// The weights are others, so the two are not meant to agree.
  bool hasOtherWeights = false;
  /// Why the two cannot be compared, though they are meant to agree; empty if they can.
  std::string obstacle;
};

}  // namespace pt2opt
