#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "eval/interpreter.h"
#include "ir/program.h"
#include "measure/trace.h"

namespace pt2opt {

/// Follows each NaN and infinity of a run back to where it was made.
///
/// The first one in a run is often harmless: a mask of -inf, or a `log(0)` that a `where` drops.
/// So each storage is *tainted* with a culprit for its NaNs, one for its +infs and one for its
/// -infs. Going by storages carries the blame through views, writes, subgraphs and state.
///
/// When a call with tainted operands gives such numbers too, it may have got them from any of
/// those, or have made its own. To tell, the call is tried again with the numbers of all culprits
/// but one replaced by harmless ones.
class Blame {
 public:
  Blame(const Program& program, Backend& backend);

  /// These three take what the interpreter's hooks see.
  void noteInput(const Value& input, const Datum& datum);
  void noteOperands(const Node& call, Interpreter::Lookup lookup, const CallOptions& options);
  void noteResult(const Value& result, const Datum& datum, const Statistics& statistics);
  /// Takes what the caller got from a batch.
  void noteOutcome(const std::vector<Datum>& results, const std::string& batch);

  /// In the order that Trace has them in.
  std::vector<Culprit> culprits() const;

  /// Of a tensor or a Python number; all zero for anything else, and for integers.
  Statistics statisticsOf(const Datum& datum) const;

 private:
  enum Kind : uint8_t { kNan, kPositive, kNegative };
  static constexpr std::array kKinds = {kNan, kPositive, kNegative};
  using Counts = std::array<int64_t, kKinds.size()>;
  /// For each kind, an index into `culprits_`.
  using Taint = std::array<std::optional<size_t>, kKinds.size()>;
  using TaintsOfOperands = std::unordered_map<const Value*, Taint>;

  /// The call in progress, if an operand of it may be tainted.
  struct Suspect {
    const Node* call;
    CallOptions options;
    /// As they were before it.
    std::unordered_map<const Value*, Datum> operands;
    bool writes;
  };

  static Counts countsOf(const Statistics& statistics);
  const Taint* findTaint(const Datum& datum) const;
  Taint& taintOf(const Datum& datum);

  /// For each kind that the result has, the culprit that an operand has brought it from, if any.
  Taint inherit(const Value& result, const Counts& counts);
  /// The kinds that each operand really holds. A view may show none of those in its storage.
  TaintsOfOperands taintsOfOperands() const;
  /// What `result` holds if only the numbers of `kept` are left in the operands; nothing if the
  /// call cannot be tried again.
  std::optional<Counts> tryAgain(const Value& result, const TaintsOfOperands& taints,
                                 std::optional<size_t> kept);
  Datum cleaned(const Datum& operand, const Taint& taint, std::optional<size_t> kept);
  size_t accuse(const Value& value, const Datum& datum, Kind kind, const Counts& counts);

  const Program& program_;
  Backend& backend_;
  Interpreter laboratory_;
  IdMap<Value, std::string> names_;
  std::vector<std::string> resultPaths_;
  std::vector<Culprit> culprits_;
  IdMap<Value, std::optional<size_t>> culpritOf_;
  /// Python numbers have no storage, and share the entry for null.
  std::map<std::weak_ptr<const Storage>, Taint, std::owner_less<>> taints_;
  /// A functional program returns its new state, which is copied to the old outside of any call.
  IdMap<Value, std::string> writtenBackTo_;
  std::map<std::string, Taint> taintsWrittenBack_;
  IdMap<Value, bool> isScanned_;
  /// The last culprit to be blamed for each kind.
  Taint latest_;
  std::optional<Suspect> suspect_;
};

}  // namespace pt2opt
