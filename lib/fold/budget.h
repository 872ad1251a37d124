#pragma once

#include "fold/plan.h"

namespace pt2opt {

/// Holds a plan to the growth budget. What it adds is set against the storages that it frees.
class FoldBudget {
 public:
  /// When a value is refused, the next plan stores its operands instead, which may not fit either.
  /// Finding that out costs one round for each call of a chain. With `isEager`, the budget
  /// refuses all such operands at once, at the risk of refusing one that would have fitted.
  FoldBudget(Rewriter& rewriter, const Timeline& timeline, const FoldPlan& plan, bool isEager)
      : rewriter_(rewriter), timeline_(timeline), plan_(plan), isEager_(isEager) {}

  /// Both say whether the plan fits: by the recorded types of its stores, or by their computed
  /// tensors. If it does not, they refuse the stores that cost most for what they free.
  bool fitsAsRecorded(Refusals& refusals) const;
  bool fitsAsComputed(Refusals& refusals) const;

 private:
  /// A number of bytes for each payload.
  using Payloads = std::map<PayloadKey, int64_t>;

  /// `tensors` has one tensor for each of the plan's stores.
  bool fits(const std::vector<Tensor>& tensors, Refusals& refusals) const;
  /// The payloads that the program would no longer need after the fold, with their sizes.
  Payloads freedPayloads() const;
  /// The bytes that each of `tensors` adds. A view of a freed payload adds none, but the bytes that
  /// it reads are taken out of `freed`.
  std::vector<int64_t> costsOf(const std::vector<Tensor>& tensors, Payloads& freed) const;
  /// For each value, its share of the `freed` bytes. The bytes of a storage are divided among the
  /// calls that read it, then among the readers of their results, and so on. So each store is
  /// credited with the weights that it replaces.
  IdMap<Value, double> credits(const std::unordered_map<const Storage*, int64_t>& freed) const;
  /// Refuses the store, and then the values that it is computed from, for as long as `isNoBetter`
  /// says that storing one of them would not help. A store that was to become contiguous is refused
  /// only that.
  void refuse(const FoldPlan::Store& store, Refusals& refusals,
              FunctionRef<bool(const Value&)> isNoBetter) const;

  Rewriter& rewriter_;
  const Timeline& timeline_;
  const FoldPlan& plan_;
  bool isEager_;
};

/// The kind of input that the tensor for `store` becomes: `kind` if that is given, else that of the
/// first stored tensor that it came from, else a buffer.
InputSpec specFor(const FoldPlan::Store& store, const Timeline& timeline,
                  std::optional<InputKind> kind = {});

}  // namespace pt2opt
