#pragma once

#include "fold/plan.h"

namespace pt2opt {

/// Holds a plan to the growth budget. What it adds is set against the storages that it frees.
class FoldBudget {
 public:
  FoldBudget(Rewriter& rewriter, const Timeline& timeline, const FoldPlan& plan)
      : rewriter_(rewriter), timeline_(timeline), plan_(plan) {}

  /// Both say whether the plan fits. If not, they refuse the results that cost most for what they
  /// free. With `insists`, so are all that those came from and that would not fit either.
  bool fitsAsRecorded(Refusals& refusals, bool insists) const;
  bool fitsAsComputed(Refusals& refusals, bool insists) const;

 private:
  bool fits(const std::vector<Tensor>& tensors, Refusals& refusals, bool insists) const;
  /// For each value, the share of the `freed` bytes that one of its readers gets. They are passed
  /// down along the calls that read them.
  IdMap<Value, double> credits(const std::unordered_map<const Storage*, int64_t>& freed) const;
  /// With the values that it is computed from, as far back as they are no better.
  void refuse(const FoldPlan::Store& store, Refusals& refusals,
              FunctionRef<bool(const Value&)> isNoBetter) const;

  Rewriter& rewriter_;
  const Timeline& timeline_;
  const FoldPlan& plan_;
};

/// The kind that the tensor for `store` will have.
InputSpec specFor(const FoldPlan::Store& store, const Timeline& timeline,
                  std::optional<InputKind> kind = {});

}  // namespace pt2opt
