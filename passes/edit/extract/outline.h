#pragma once

#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt {

/// Where the values and the modules of a program lie on its straightLine().
class Outline {
 public:
  /// The indexes of the calls that one call of a module makes, in order.
  using Steps = std::vector<size_t>;

  Outline(const Program& program, const Analysis& analysis);

  const std::vector<Node*>& line() const { return line_; }
  /// The position right after the call that makes the value. It is 0 for an input, and also for a
  /// value inside control flow.
  size_t positionOf(const Value& value) const;
  /// Whether the value is the origin of a result of the program.
  bool isReturned(const Value& value) const { return isReturned_.get(value); }

  std::vector<std::string> modulePaths() const;
  /// The steps of each call of a module; empty if there is no such module. `relu@1` names only the
  /// second call of `relu`, as PyTorch counts. A `ModuleList` is never called itself, so all calls
  /// of its members count as one.
  std::vector<Steps> callsOf(const std::string& name) const;
  bool isMadeIn(const Steps& steps, const Value& value) const;
  /// What a call of a module returned. A file does not say, so this takes the tensors that the
  /// steps make or write and that are read outside them, or else the last tensor that they make.
  std::vector<Value*> resultsOf(const Steps& steps) const;

 private:
  const Analysis& analysis_;
  std::vector<Node*> line_;
  /// A region has an entry too: the position after its last call.
  IdMap<Node, size_t> positionAfter_;
  IdMap<Value, bool> isReturned_;
};

}  // namespace pt2opt
