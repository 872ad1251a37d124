#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "eval/interpreter.h"
#include "measure/taint.h"
#include "measure/trace.h"

namespace pt2opt {

/// A call that has been made, with its operands as they were before it.
///
/// If it gave NaN or infinity, it may have got them from any tainted operand, or have made its own.
/// To tell, it is tried again with the numbers of all culprits but one replaced by harmless ones.
class Suspect {
 public:
  Suspect(const Node& call, const CallOptions& options, Backend& backend);

  /// Has to come before the call runs, since the call may write to the operand.
  void addOperand(const Value& operand, const Datum& datum, const Taint& taint);

  /// Whether `result` is a view of an operand that the call has left as it was.
  bool givesView(const Datum& result) const;

  /// For each kind of number that the result has, the culprit from which an operand passed it on;
  /// none if the call made it itself. `result` is null for a tensor that the call writes without
  /// returning it.
  Taint inherit(const Value* result, const NonFiniteCounts& counts,
                const std::vector<Culprit>& culprits);
  /// Whether `result` would have fewer infinities in float64. That tells an overflow from a pole.
  bool gainsFromWiderFloats(const Value& result, const NonFiniteCounts& counts);

 private:
  struct Operand {
    Datum datum;
    Taint taint;
  };

  /// A culprit whose NaN or infinity is in an operand. The likelier leads sort first.
  struct Lead {
    auto operator<=>(const Lead&) const = default;

    bool isMask;
    NonFinite kind;
    size_t culprit;
  };

  std::vector<Lead> findLeads(const std::vector<Culprit>& culprits);
  /// Runs the call again with `change` applied to each operand, and counts what `result` then
  /// holds. Nothing if the call cannot be repeated.
  std::optional<NonFiniteCounts> tryAgain(const Value* result,
                                          FunctionRef<Datum(const Operand&)> change);
  /// The operand with each NaN and infinity made harmless, except for those of the culprit `kept`.
  Datum cleaned(const Operand& operand, std::optional<size_t> kept);
  Datum safeFromWrites(const Datum& datum);

  const Node& call_;
  CallOptions options_;
  Backend& backend_;
  const OperatorSchema* schema_;
  bool writes_;
  std::unordered_map<const Value*, Operand> operands_;
};

}  // namespace pt2opt
