#pragma once

#include <vector>

#include "match/draft.h"

namespace pt2opt::match {

/// Makes sure that the strides of a replacement suit the users of the old result.
///
/// Nothing has to be done if the strides are the same, or if every use leads, perhaps through
/// views, to a call that takes any strides. Otherwise the replacement is copied into the old
/// layout.
class LayoutFit {
 public:
  LayoutFit(Rewriter& rewriter, const Match& match, const Value& result)
      : rewriter_(rewriter), match_(match), result_(result) {}

  /// Returns what is to replace the result: `value` itself, or with `mayCopy` a copy of it, which
  /// is added to the draft. Null if neither will do.
  Value* fit(Value& value, Draft& draft, bool mayCopy);
  /// After the replacement, gives the calls downstream of `value` their new strides.
  void renewTypes(Value& value);

 private:
  bool takesAnyStrides(const Value& value, int depth);
  bool hasSureStrides(const Value& value) const;
  bool mayLayOutOtherwise(const Value& value, const Draft& draft) const;
  Value* copyIntoLayout(Value& value, Draft& draft, bool mayFitAlready);

  Rewriter& rewriter_;
  const Match& match_;
  const Value& result_;
  /// The views between the result and the calls that take any strides, in order.
  std::vector<Node*> views_;
  /// The old result had gaps or was broadcast, so even the copy has other strides.
  bool isDenser_ = false;
};

}  // namespace pt2opt::match
