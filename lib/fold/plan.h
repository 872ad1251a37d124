#pragma once

#include <map>
#include <vector>

#include "fold/timeline.h"

namespace pt2opt {

/// Which known steps still have to run, and what is stored for the steps that do.
///
/// It goes backwards from what has to stay. A value that such a step reads is stored if it can be;
/// if not, its producer stays too. How it is stored depends on its alias set:
///
/// - Usually nothing that stays can write to the set or hand it out. Each reader then gets a
///   snapshot of the value as it was at that point.
/// - Otherwise the set *escapes*, and needs memory of its own on every call. Its base, the value
///   that the others are views of, is stored as it is when the first step that stays reads it, and
///   is read through a clone. Its views, and all later writes, stay.
class FoldPlan {
 public:
  using Index = Timeline::Index;

  /// One slot of a step that stays.
  struct Reader {
    Index step;
    size_t slot;
  };

  /// A tensor to store, or a number to write into its readers.
  struct Store {
    Value* value;
    /// The value is captured as it is after this step: its producer, or a later write.
    Index after;
    std::vector<Reader> readers;
    /// It is the base of an escaping set. A clone reads it, so `readers` is empty.
    bool isCloned = false;
    /// It enters control flow, where no two operands may share a storage.
    bool needsOwnStorage = false;
    bool becomesContiguous = false;
    /// Set by computeStores().
    Datum datum;
    /// Likewise: it is stored row-major, and its readers get its layout back from a `permute`.
    bool isPermutedBack = false;
  };

  FoldPlan(const Timeline& timeline, const Analysis& analysis, const FoldPolicy& policy,
           const Refusals& refusals);

  bool stays(Index step) const { return stays_[step]; }
  /// Why a known step stays.
  Reason reasonFor(Index step) const { return reasons_[step]; }
  /// Whether a step that stays reads this origin.
  bool isRead(const Value& origin) const { return isDemanded_.get(origin); }
  /// An in-place call returns its operand. Where such a call was folded into an escaping base, the
  /// users of its result have to read that operand. These are the pairs of result and operand.
  std::vector<std::pair<Value*, Value*>> forwardings() const;

  std::vector<Store> stores;

 private:
  struct SetPlan {
    /// Its known values that a step which stays reads.
    std::vector<Value*> demanded;
    /// Reason::None unless it escapes.
    Reason escapesBecause = Reason::None;
    /// The first step that stays and sees its elements.
    Index firstReader = Timeline::kNever;
    /// How many of its known writers, counted from the last, have been made to stay.
    size_t writersKept = 0;
  };

  SetPlan& aliasSetOf(const Value& value) { return sets_[analysis_.aliasSetOf(value)]; }
  /// Works through `stepsToVisit_` and `valuesToProvide_` until nothing more has to stay.
  void propagate();
  void keep(Index step, Reason reason);
  void visitKept(Index index);
  /// Notes that a step which stays reads the value.
  void demand(Value& value);
  /// Decides whether a demanded value is stored, or its producer stays.
  void provide(Value& value);
  /// Notes that `step` stays and sees the value's elements. If the set escapes, every write from
  /// its first reader on has to stay.
  void noteReader(const Value& value, Index step);
  void markEscaping(const Value& value, Reason reason);
  bool keepPlainBases();

  bool isBase(const Value& value) const;
  bool isForwardable(Index writer) const;
  Reason whyNotStorable(const Value& value, bool isCloned) const;
  /// The last step before `reader` that produces the value or writes to an alias of it.
  Index lastChange(const Value& value, Index reader) const;
  void collectStores();

  const Timeline& timeline_;
  const Analysis& analysis_;
  const FoldPolicy& policy_;
  const Refusals& refusals_;
  std::vector<bool> stays_;
  std::vector<Reason> reasons_;
  std::vector<Index> stepsToVisit_;
  std::vector<Value*> valuesToProvide_;
  IdMap<Value, bool> isDemanded_;
  std::map<Analysis::AliasSet, SetPlan> sets_;
};

}  // namespace pt2opt
