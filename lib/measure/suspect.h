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

  /// To be called before the call is made.
  void addOperand(const Value& operand, const Datum& datum, const Taint& taint);

  /// Whether `result` is a view of an operand that the call has left as it was.
  bool givesView(const Datum& result) const;

  /// For each kind that `counts` has, the culprit that an operand has brought it from, if any.
  /// `result` is null for a tensor that the call writes without returning it.
  Taint inherit(const Value* result, const NonFiniteCounts& counts,
                const std::vector<Culprit>& culprits);
  /// Whether `result` would have fewer infinities in float64. That tells an overflow from a pole.
  bool gainsFromWiderFloats(const Value& result, const NonFiniteCounts& counts);

 private:
  struct Operand {
    Datum datum;
    Taint taint;
  };

  /// A culprit whose numbers are in an operand. The likelier one is the lesser.
  struct Lead {
    auto operator<=>(const Lead&) const = default;

    bool isMask;
    NonFinite kind;
    size_t culprit;
  };

  std::vector<Lead> findLeads(const std::vector<Culprit>& culprits);
  /// What `result` holds if `change` is applied to each operand; nothing if that cannot be tried.
  std::optional<NonFiniteCounts> tryAgain(const Value* result,
                                          FunctionRef<Datum(const Operand&)> change);
  /// With only the numbers of the culprit `kept` left in it.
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
