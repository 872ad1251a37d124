#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/symbolic/expr.h"
#include "ir/tensor/tensor.h"

namespace pt2opt {

/// A value as it is at one position in a run. The position matters where it is written in place.
struct Tap {
  /// The name that uniqueNames() gives the value; empty for a result that is a literal.
  std::string value;
  /// The index in straightLine() of the call that runs next. The length of the line means the end.
  size_t position = 0;
};

/// How a program relates to what it was before an edit: which calls of the two have to agree, and
/// in what. By default they are called alike, and have to agree in everything.
struct Correspondence {
  /// For an edit that cuts out a part of the program: where that part lies in the original.
  struct Part {
    /// For each user input of the part, the value of the original that it replaces.
    std::vector<Tap> inputs;
    /// For each result of the part, the value of the original that it has to equal. Empty if the
    /// part has the results of the original.
    std::vector<Tap> results;
  };

  /// The dynamic sizes that were given a value.
  SymbolValues fixedSymbols;
  /// Some of the others were given tighter bounds.
  bool hasNarrowerRanges = false;
  /// The inputs that have become constants, by name. A number stands for a tensor full of it.
  std::map<std::string, Leaf> fixedInputs;
  /// The inputs that the program now works on a copy of, by name.
  std::vector<std::string> copiedInputs;
  std::optional<Part> part;
  /// The edit has changed the weights or the mode, so the two programs are not meant to agree.
  bool hasOtherWeights = false;
  /// What messages call the edit, if it is only the last part of its pass.
  std::string name;
  /// Why the two cannot be compared, though they are meant to agree; empty if they can.
  std::string obstacle;
};

}  // namespace pt2opt
