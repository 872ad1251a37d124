#pragma once

#include "ir/program.h"

namespace pt2opt {

/// For each value and each call of a program, its counterpart in a copy.
struct CopyMap {
  /// Maps each to itself, so that an edit which was tried on copies can be made on the program.
  static CopyMap identity(const Program& program);

  IdMap<Value, Value*> values;
  IdMap<Node, Node*> nodes;
};

/// A program that can be changed without changing `program`. The two share the bytes of their
/// tensors and the texts of their metadata. Values and calls keep their ids, so an IdMap that was
/// filled for one holds for the other.
Program copyOf(const Program& program, CopyMap* map = nullptr);

}  // namespace pt2opt
