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
  /// The first moment at which it exists; 0 also for a value inside control flow.
  size_t momentOf(const Value& value) const;
  /// Whether it is the origin of a result of the program.
  bool isReturned(const Value& value) const { return isReturned_.get(value); }

  std::vector<std::string> modulePaths() const;
  /// `relu@1` is the second call of `relu`, as PyTorch counts. A list of modules is never called
  /// itself, so all calls of its members count as one.
  std::vector<Steps> callsOf(const std::string& name) const;
  bool isMadeIn(const Steps& steps, const Value& value) const;
  /// A file does not say what a module returned. These are the tensors that it makes or writes, and
  /// that are read outside it. If there are none, it is the last that it makes.
  std::vector<Value*> resultsOf(const Steps& steps) const;

 private:
  const Analysis& analysis_;
  std::vector<Node*> line_;
  /// Also for regions.
  IdMap<Node, size_t> momentAfter_;
  IdMap<Value, bool> isReturned_;
};

}  // namespace pt2opt
