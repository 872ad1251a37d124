#pragma once

#include <unordered_map>
#include <vector>

#include "eval/interpreter.h"
#include "ir/correspondence.h"
#include "ir/program.h"

namespace pt2opt {

/// Takes copies of values in the middle of a run.
class Taps {
 public:
  Taps(const Program& program, const std::vector<Tap>& taps, Backend& backend);

  /// The hooks for the interpreter that runs the program. They must not outlive this object.
  Interpreter::Hooks hooks();
  /// Whether the run has passed all taps.
  bool isDone() const { return passed_ == seen_.size(); }
  /// One datum per tap, with no values where the run had none. The next run starts afresh.
  std::vector<Datum> take();

 private:
  Backend& backend_;
  /// The indexes of the taps, by the value that they take and by the call before which they copy
  /// it.
  std::unordered_multimap<const Value*, size_t> onValue_;
  std::unordered_multimap<const Node*, size_t> beforeCall_;
  std::vector<Datum> seen_;
  size_t passed_ = 0;
};

}  // namespace pt2opt
