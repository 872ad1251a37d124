#pragma once

#include <map>
#include <vector>

#include "fold/timeline.h"

namespace pt2opt {

/// Which known steps still have to run, and what is stored for the steps that do.
///
/// It goes backwards from what has to stay. A value that such a step reads is stored if it can be;
/// if not, its producer stays too. How it is stored depends on its group of aliases:
///
/// - Usually nothing that stays can write to the group or hand it out. Each reader then gets a
///   snapshot of the value as it was at that moment.
/// - Otherwise the group is *live*, and needs memory of its own on every call. Its base is stored
///   with the writes that come before the first step that stays, and is read through a clone.
///   Its views, and all later writes, stay.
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
    /// It is the value as it is after this step.
    Index after;
    std::vector<Reader> readers;
    /// It is the base of a live group, and has no readers of its own.
    bool isCloned = false;
    /// It enters control flow, where no two operands may share a storage.
    bool needsOwnStorage = false;
    bool becomesContiguous = false;
    /// Set by computeStores().
    Datum datum;
  };

  FoldPlan(const Timeline& timeline, const Analysis& analysis, const FoldPolicy& policy,
           const Refusals& refusals);

  bool stays(Index step) const { return stays_[step]; }
  /// Why a known step stays.
  Reason reasonFor(Index step) const { return reasons_[step]; }
  /// Whether a step that stays reads this origin.
  bool isRead(const Value& origin) const { return isDemanded_.get(origin); }
  /// The results of writes that were folded into a live base, each with the operand it aliases.
  std::vector<std::pair<Value*, Value*>> forwardings() const;

  std::vector<Store> stores;

 private:
  struct Group {
    std::vector<Value*> demanded;
    /// Reason::None unless it is live.
    Reason liveBecause = Reason::None;
    /// The first step that stays and sees its elements.
    Index firstTouch = Timeline::kNever;
    /// How many of its known writers, from the last on, are made to stay.
    size_t writersKept = 0;
  };

  Group& groupOf(const Value& value) { return groups_[analysis_.groupOf(value)]; }
  void settle();
  void keep(Index step, Reason reason);
  void visitKept(Index index);
  void demand(Value& value);
  void serve(Value& value);
  void touch(const Value& value, Index step);
  void makeLive(const Value& value, Reason reason);
  bool keepPlainBases();

  bool isBase(const Value& value) const;
  bool isForwardable(Index writer) const;
  Reason whyNotStorable(const Value& value, bool isCloned) const;
  /// The last step before `reader` that has a part in the value's elements.
  Index lastChange(const Value& value, Index reader) const;
  void collectStores();

  const Timeline& timeline_;
  const Analysis& analysis_;
  const FoldPolicy& policy_;
  const Refusals& refusals_;
  std::vector<bool> stays_;
  std::vector<Reason> reasons_;
  std::vector<Index> stepsToVisit_;
  std::vector<Value*> valuesToServe_;
  IdMap<Value, bool> isDemanded_;
  std::map<Analysis::Group, Group> groups_;
};

}  // namespace pt2opt
