#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace pt2opt {

/// What the conditions in a table of facts test of a call. scripts/facts/features.py gives the same
/// words for a sample, and docs/contributing.md lists them.
class CallFeatures {
 public:
  /// What the rest of the program does with a call's results.
  struct Uses {
    /// It writes through this view.
    bool writes = false;
    /// Of several results, it needs only the first.
    bool dropsRest = false;
  };

  /// `isStored` tells the operands that lowering will find stored.
  CallFeatures(const Node& call, FunctionRef<bool(const Value&)> isStored, Uses uses)
      : call_(call), isStored_(isStored), uses_(uses) {}

  const Node& call() const { return call_; }
  /// Such as "float32" for "dtypes", or "last" for "dim". It is "default" for a parameter that the
  /// call leaves out.
  std::string operator[](std::string_view feature) const;

 private:
  const Node& call_;
  FunctionRef<bool(const Value&)> isStored_;
  Uses uses_;
};

/// The tensors that a call reads, in the order of its arguments, and those that it gives.
std::vector<const Value*> tensorsReadBy(const Node& call);
std::vector<const Value*> tensorsGivenBy(const Node& call);
/// Whether `test` holds for one of either.
bool touchesTensor(const Node& call, FunctionRef<bool(const Value&)> test);
bool touchesComplex(const Node& call);

}  // namespace pt2opt
