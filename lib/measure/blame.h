#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/program.h"
#include "measure/suspect.h"

namespace pt2opt {

/// Follows each NaN and infinity of a run back to where it was made.
///
/// The first one in a run is often harmless: a mask of -inf, or a `log(0)` that a `where` drops.
/// So each storage that holds such numbers is *tainted* with their culprits, and the taint is
/// handed on from call to call. Going by storages carries it through views, writes, subgraphs and
/// state.
class Blame {
 public:
  Blame(const Program& program, Backend& backend);

  /// These three take what the interpreter's hooks see.
  void noteInput(const Value& input, const Datum& datum);
  void noteOperands(const Node& call, Interpreter::Lookup lookup, const CallOptions& options);
  void noteResult(const Value& result, const Datum& datum, const NonFiniteCounts& counts);
  /// To be called after each batch, with the results that the caller got.
  void noteOutcome(const std::vector<Datum>& results, const std::string& batch);

  /// Sorted as Trace::culprits is.
  std::vector<Culprit> culprits() const;

 private:
  /// A tensor that a call writes without returning it.
  struct HiddenWrite {
    const Node* call;
    Datum target;
  };

  Taint taintOn(const Datum& datum) const;
  /// Taints the storage of `datum` for each kind of number that `counts` has, and returns that
  /// taint. The culprit is the one in `known`, or else the one that `accuse` returns.
  Taint spread(const Datum& datum, const NonFiniteCounts& counts, const Taint& known,
               FunctionRef<size_t(NonFinite)> accuse);
  Taint taintFromSubgraphs(const Value& result, const Datum& datum) const;
  void noteHiddenWrites();

  /// Makes the call a culprit, and returns its index. `result` is null for a hidden write.
  size_t accuseCall(const Node& call, const Value* result, const Datum& datum, NonFinite kind,
                    const NonFiniteCounts& counts);
  /// Adds to the counts of the culprit that `subject` is, and returns its index.
  size_t charge(const void* subject, Culprit culprit, NonFinite kind, int64_t count);

  const Program& program_;
  Backend& backend_;
  IdMap<Value, std::string> names_;
  std::vector<std::string> resultPaths_;
  std::vector<Culprit> culprits_;
  /// By the address of a call, an input or an output.
  std::unordered_map<const void*, size_t> culpritIndexes_;

  /// Python numbers have no storage, and share the entry for null.
  std::map<std::weak_ptr<const Storage>, Taint, std::owner_less<>> byStorage_;
  /// These two carry a taint through the copies that are made outside of any call: a loop stacks
  /// the outputs of its body, and the outputs of a functional program are written back to its
  /// state.
  std::unordered_map<const Value*, Taint> byValue_;
  std::map<std::string, Taint> byWrittenFqn_;

  IdMap<Value, bool> isScanned_;
  /// Both are of the latest call.
  std::optional<Suspect> suspect_;
  std::vector<HiddenWrite> hiddenWrites_;
};

}  // namespace pt2opt
