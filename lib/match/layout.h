#pragma once

#include <vector>

#include "match/draft.h"

namespace pt2opt::match {

/// Sees to it that the users of a result get strides that they can live with from its replacement.
///
/// If they all end in calls that take any strides, nothing is needed. Otherwise the replacement is
/// copied into the layout that the result had.
class LayoutFit {
 public:
  LayoutFit(Rewriter& rewriter, const Match& match, const Value& result)
      : rewriter_(rewriter), match_(match), result_(result) {}

  /// What is to replace the result: `value`, or with `mayCopy` perhaps a copy of it that is added
  /// to the draft. Null if neither will do.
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
  /// The result had gaps or repeats, which its copy lacks.
  bool isDenser_ = false;
};

}  // namespace pt2opt::match
