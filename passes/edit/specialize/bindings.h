#pragma once

#include <string>
#include <vector>

#include "ir/correspondence.h"
#include "ir/program.h"

namespace pt2opt {

class Guards;

/// What the options of `specialize` ask for.
struct Bindings {
  /// Throws a usage error for an input that does not exist, and for sizes that the program would
  /// reject: by its types, its ranges or its guards.
  static Bindings read(const Program& program, const Guards& guards,
                       const std::vector<std::string>& shapes,
                       const std::vector<std::string>& values,
                       const std::vector<std::string>& copies);

  SymbolValues symbols;
  /// The symbols that stay dynamic, with their new bounds. Both bounds are always set.
  std::map<std::string, Range> bounds;
  /// As Correspondence::fixedInputs.
  std::map<std::string, Leaf> inputs;
  /// As Correspondence::copiedInputs.
  std::vector<std::string> copies;
  /// The files that values were read from.
  std::vector<std::string> files;
};

}  // namespace pt2opt
