#pragma once

#include <unordered_map>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt {

/// The calls that some values depend on.
///
/// A value depends on the call that makes it, and on each write to its memory up to the moment at
/// which it is read. State outlives the call of the program, so to read it at all is to depend on
/// every write to it, however late.
class Slice {
 public:
  /// A write to a value, or a read of one, by a call of the straight line.
  struct Access {
    Value* value;
    size_t moment;
  };

  /// The moment at which state is read for the last time.
  static constexpr size_t kNextCall = SIZE_MAX;

  /// The inputs `transient` are no state: nobody sees what is written to them.
  Slice(const Program& program, const Analysis& analysis, const std::vector<Value*>& transient);

  void addValue(Value& value, size_t moment);
  void addCall(size_t step);
  /// Adds each run-time check of values that are in the slice anyway.
  void addChecks();

  const std::vector<Node*>& line() const { return line_; }
  bool hasCall(size_t step) const { return hasCall_[step]; }
  bool hasValue(const Value& value) const { return hasValue_.get(value); }
  /// Whether it has this output of the graph, which is a mutation.
  bool hasMutation(size_t output) const { return hasMutation_[output]; }
  /// Whether the value may share memory with a stored tensor that is in the slice.
  bool isState(const Value& value) const;
  /// The first call in the slice that may write to the value's memory from `moment` on; else null.
  const Node* writerFrom(const Value& value, size_t moment) const;

  /// Those of all calls, in the slice or not.
  const std::vector<Access>& writes() const { return writes_; }
  /// Those of the slice.
  const std::vector<Access>& reads() const { return reads_; }

 private:
  struct Memory {
    std::vector<size_t> writers;
    /// How many of the first writers are in the slice.
    size_t taken = 0;
    /// The outputs that are written to it after the call.
    std::vector<size_t> mutations;
    bool holdsStored = false;
  };

  void findMutations();
  void take(size_t step);
  void follow(Access read);
  void drain();

  const Program& program_;
  const Analysis& analysis_;
  std::vector<Node*> line_;
  IdMap<Node, size_t> stepOf_;
  IdMap<Value, bool> isTransient_;
  std::unordered_map<Analysis::Group, Memory> memories_;
  std::vector<Access> writes_;
  std::vector<Access> reads_;
  /// How many of the reads have been followed.
  size_t followed_ = 0;
  std::vector<bool> hasCall_;
  std::vector<bool> hasMutation_;
  IdMap<Value, bool> hasValue_;
};

}  // namespace pt2opt
