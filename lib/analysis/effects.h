#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/reason.h"
#include "analysis/trust.h"
#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt {

/// What one call does besides computing its results. Its subgraphs are not included.
struct Effects {
  struct Alias {
    const Value* result;
    Value* operand;
    /// False for calls such as `reshape`, which may copy.
    bool isCertain;
  };

  /// Whether the call could be removed if nothing read its results.
  bool isPure() const {
    return !isUnknown && !isRandom && !isExternal && !isCheck && writes.empty();
  }
  /// What the call does besides giving results or raising an error; Reason::None if nothing.
  Reason whyNeeded() const;
  /// The first alias that `result` is part of.
  const Alias* aliasOf(const Value& result) const;
  /// Whether it only makes views, without a look at the elements.
  bool isView() const;

  /// Nothing is known of the operator, so the call is taken to write and to alias all of its
  /// operands.
  bool isUnknown = false;
  bool isRandom = false;
  /// It has an effect outside its tensors, such as printing, or swaps a tensor's storage.
  bool isExternal = false;
  /// It has no results but perhaps a token, and is there to raise an error.
  bool isCheck = false;
  /// Its write changes sizes or strides.
  bool reshapes = false;
  /// It can see its argument's offset, or the storage around it.
  bool seesStorage = false;
  std::vector<Value*> writes;
  std::vector<Alias> aliases;
  /// Each element of its result comes from the elements of its operands at the same place.
  bool isPointwise = false;
  /// The user vouches for its effects, but there is nothing to compute it with.
  bool lacksKernel = false;
};

/// The effects of a call, from its operator's schema, tags and traits. `trust` is the lowest trust
/// in the recorded type of any operand. An operator that pt2opt does not bring itself is unknown,
/// unless one of the globs `vouchedFor` matches it.
Effects effectsOf(const Node& node, Backend& backend, Trust trust,
                  const std::vector<std::string>& vouchedFor = {});
}  // namespace pt2opt
