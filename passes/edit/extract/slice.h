#pragma once

#include <unordered_map>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt {

/// The calls that some values depend on.
///
/// A value depends on the call that makes it, and on each write to its memory up to the position at
/// which it is read. State outlives one call of the program, and the next call sees what this one
/// wrote. So a read of state depends on every write to it, however late.
class Slice {
 public:
  /// A write to a value, or a read of one, by a call of the straight line.
  struct Access {
    Value* value;
    size_t position;
  };

  /// A position after all others, at which the next call of the program reads the state.
  static constexpr size_t kNextCall = SIZE_MAX;

  /// User inputs count as state, since the caller sees writes to them, except for the `transient`.
  Slice(const Program& program, const Analysis& analysis, const std::vector<Value*>& transient);

  void addValue(Value& value, size_t position);
  void addCall(size_t step);
  /// Adds each run-time check of values that are in the slice anyway.
  void addChecks();

  const std::vector<Node*>& line() const { return line_; }
  bool hasCall(size_t step) const { return hasCall_[step]; }
  bool hasValue(const Value& value) const { return hasValue_.get(value); }
  /// Whether the slice needs this output of the graph, which is a mutation.
  bool hasMutation(size_t output) const { return hasMutation_[output]; }
  /// Whether the value may share memory with a stored tensor that is in the slice.
  bool isState(const Value& value) const;
  /// The first call in the slice that may write to the value's memory from `position` on; else
  /// null.
  const Node* writerFrom(const Value& value, size_t position) const;

  /// The writes of all calls, in the slice or not.
  const std::vector<Access>& writes() const { return writes_; }
  /// The reads of the slice alone.
  const std::vector<Access>& reads() const { return reads_; }

 private:
  /// What is known of one alias set.
  struct Memory {
    /// The steps that may write to it, in order.
    std::vector<size_t> writers;
    /// How many of the first writers are in the slice.
    size_t taken = 0;
    /// The mutation outputs that are copied into it when the program ends.
    std::vector<size_t> mutations;
    bool holdsStored = false;
  };

  void findMutations();
  /// take() adds a call and queues its reads. follow() takes the calls that one read depends on,
  /// and drain() follows reads until none is left.
  void take(size_t step);
  void follow(Access read);
  void drain();

  const Program& program_;
  const Analysis& analysis_;
  std::vector<Node*> line_;
  IdMap<Node, size_t> stepOf_;
  IdMap<Value, bool> isTransient_;
  std::unordered_map<Analysis::AliasSet, Memory> memories_;
  std::vector<Access> writes_;
  std::vector<Access> reads_;
  /// How many of the reads have been followed.
  size_t followed_ = 0;
  std::vector<bool> hasCall_;
  std::vector<bool> hasMutation_;
  IdMap<Value, bool> hasValue_;
};

}  // namespace pt2opt
