#pragma once

#include <string>
#include <vector>

#include "eval/backend.h"
#include "ir/graph.h"

/// Finds out what a call gives at one set of sizes, with no real weights.
///
/// A meta kernel answers if there is one. Many exist only in Python, so otherwise the CPU kernel
/// runs on operands that are filled with made-up numbers. It then runs on a second such *filling*,
/// and a size that comes out differently is known to depend on data.
namespace pt2opt {

enum class Verdict : uint8_t {
  Known,
  /// The call may well be right, but there is no way to tell what it gives.
  Unknown,
  /// The operator refuses such arguments.
  Refused,
};

/// What a call gave at one set of sizes.
struct ProbeOutcome {
  struct Result {
    /// A tensor without values, or a number.
    Datum datum;
    /// For each dimension, the sizes that the fillings gave if they differ; else empty.
    std::vector<Dims> varyingSizes;
    /// It is a number that was read out of a tensor.
    bool isFromData = false;
  };

  bool dependsOnData() const;

  Verdict verdict = Verdict::Known;
  /// Why it is not Known.
  std::string cause;
  std::vector<Return> returns;
  std::vector<Result> results;
};

struct ProbeOptions {
  enum class Effort : uint8_t {
    MetaOnly,
    /// For a call that is known not to depend on data.
    OneFilling,
    Full,
  };

  Effort effort = Effort::Full;
  std::optional<DType> autocast;
  uint64_t mostBytes = limits::kProbeBytes;
  /// The call moves its first operand to another device. Its result may have no type yet to tell.
  bool isTransfer = false;
};

/// A stand-in for `value` where its symbols have these values. A tensor reads as zeros. Throws an
/// input error if the value's type allows no stand-in.
Datum blankOf(const Value& value, const SymbolValues& symbols);

/// Runs the call on stand-ins. `symbols` needs a value for every symbol in the types of its
/// operands.
ProbeOutcome probe(const Node& call, const OperatorSchema& schema, const SymbolValues& symbols,
                   const ProbeOptions& options, Backend& backend);

}  // namespace pt2opt
