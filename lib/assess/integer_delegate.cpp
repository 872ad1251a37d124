// Findings for a delegate that takes nothing but integers, where each call outside it matters.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "assess/findings.h"
#include "support/text.h"
#include "target/call_features.h"

namespace pt2opt {
namespace {

std::string adviceToQuantize(const Target& target) {
  return fmt::format("quantize the original with -p quantize:for={}:inputs=PATH", target.name);
}

void findCallOutside(const Node& call, const Placement& placement, Assessment& assessment) {
  const Target& target = placement.target();
  const Partitioning outcome = placement.partitioningOf(call);
  const Fact& fact = placement.factOn(call);
  // Dynamic sizes have a finding of their own.
  if (outcome >= Partitioning::DynamicSizes || tensorsGivenBy(call).empty() ||
      (fact.kind == Fact::Kind::Runs && fact.path.empty()))
    return;
  if (placement.pieces() > 0) {
    assessment.add({.kind = "not-delegated",
                    .severity = Severity::Slow,
                    .message = fmt::format("{} leaves {}: {}", call.family(), target.delegate.name,
                                           describe(outcome, call, *target.staticFormat))},
                   &call);
  } else {
    assessment.add({.kind = "not-quantized",
                    .severity = Severity::Slow,
                    .message = fmt::format("{} takes only calls that were quantized for it",
                                           target.delegate.name),
                    .advice = adviceToQuantize(target)},
                   &call);
  }
}

void findLimit(const Node& call, const Placement& placement, Assessment& assessment) {
  const std::vector<const Value*> operands = tensorsReadBy(call);
  const Node* dequantize = operands.empty() ? nullptr : operands.front()->producer();
  if (dequantize == nullptr) return;
  const bool isInt16 = dequantize->passed("dtype").is(DType::Int16);
  const std::optional<StaticFormat::Limit> limit =
      placement.target().staticFormat->limitOn(call, isInt16 ? DType::Int16 : DType::Int8);
  if (!limit) return;
  const std::vector<std::string> chips(limit->chips.begin(), limit->chips.end());
  const std::string consequence = limit->fails
                                      ? "fails while lowering"
                                      : fmt::format("leaves {}", placement.target().delegate.name);
  assessment.add({.kind = limit->fails ? "unsupported-call" : "not-delegated",
                  .severity = limit->fails ? Severity::Fails : Severity::Slow,
                  .message = fmt::format("{}{} {}: {}",
                                         chips.empty() ? "" : "on " + join(chips, " and ") + ", ",
                                         call.family(), consequence, limit->reason),
                  .chips = chips},
                 &call);
}

/// Lowering drops the function, and leaves it to the end of the range to clamp.
void findDroppedActivation(const Node& call, const Placement& placement, Assessment& assessment) {
  const std::optional<Layer> layer = Layer::of(call);
  const Node* function = layer ? layer->activation() : nullptr;
  const Node* quantize = function != nullptr ? function->result()->soleUser() : nullptr;
  if (quantize == nullptr || nameOutOfPlace(*function) != "relu" ||
      quantize->passed("zero_point").number() == quantize->passed("quant_min").number())
    return;
  assessment.add({.kind = "scales",
                  .severity = Severity::Wrong,
                  .message = "a relu right after a layer is dropped, though its result has a range "
                             "that reaches below 0",
                  .advice = adviceToQuantize(placement.target())},
                 function);
}

}  // namespace

void findFaultsInIntegerDelegate(const Placement& placement, Assessment& assessment) {
  for (const Node* call : placement.dataflow().calls()) {
    findCallOutside(*call, placement, assessment);
    if (placement.partitioningOf(*call) != Partitioning::Taken ||
        has(*call, Trait::Quantizes, Trait::Dequantizes))
      continue;
    findLimit(*call, placement, assessment);
    findDroppedActivation(*call, placement, assessment);
    if (!hasUnequalScales(*call, *placement.target().staticFormat)) continue;
    assessment.add({.kind = "scales",
                    .severity = Severity::Wrong,
                    .message = "a pool, a join or a view keeps its integers as they are, but its "
                               "operands and its result have several scales",
                    .advice = adviceToQuantize(placement.target())},
                   call);
  }
}

}  // namespace pt2opt
