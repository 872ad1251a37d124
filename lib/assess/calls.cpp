// Findings for the calls that fail in ExecuTorch or are wrong there, each by itself.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "assess/findings.h"
#include "ir/ops/training.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::string_view consequenceOf(const Fact& fact) {
  if (fact.kind == Fact::Kind::Wrong) return "gives other results than in PyTorch";
  if (fact.step == "lower") return "fails while lowering";
  return fact.step == "load" ? "keeps the .pte from loading" : "fails when the .pte runs";
}

bool takesNegativeZero(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    const auto* number = named.argument.literal<double>();
    return number != nullptr && *number == 0 && std::signbit(*number);
  });
}

bool maySqueezeDynamicSize(const Node& call, const Program& program) {
  if (!atenName(call).starts_with("squeeze") || call.argument("dim") != nullptr ||
      call.self() == nullptr)
    return false;
  return std::ranges::any_of(call.self()->sizes(), [&](const SymInt& size) {
    const auto range = size.expr ? program.ranges.find(toString(size)) : program.ranges.end();
    return range != program.ranges.end() && range->second.min.value_or(0) <= 1;
  });
}

Finding findingFor(const Node& call, const Fact& fact, const Target& target) {
  const Severity severity = fact.kind == Fact::Kind::Wrong ? Severity::Wrong : Severity::Fails;
  Finding finding{.kind = "unsupported-call",
                  .severity = severity,
                  .remedy = legalizing(target),
                  .advice = "spell it another way in the model, or with a rule for apply-rules"};
  if (touchesComplex(call)) {
    finding.kind = "complex";
    finding.message = fmt::format("a call on complex numbers {}", consequenceOf(fact));
    finding.advice = "compute with the real and the imaginary parts in the model";
  } else if (!fact.operators.empty()) {
    const std::string_view lacking = fact.operators.front();
    finding.kind = "no-kernel";
    finding.message =
        fmt::format("ExecuTorch has no {}{}, so a call {}", lacking,
                    lacking == call.family() ? "" : fmt::format(", which {} needs", call.family()),
                    consequenceOf(fact));
  } else {
    finding.message = fmt::format("{}{}{} {}", call.op(), fact.causes.empty() ? "" : " ",
                                  fact.causesInWords(), consequenceOf(fact));
  }
  return finding;
}

Finding findingForTraining(const Node& call, const Fact& fact) {
  const bool isNorm = call.argument("running_mean") != nullptr;
  const bool fails = fact.kind == Fact::Kind::Fails;
  return {"training-mode",
          fails ? Severity::Fails : Severity::Wrong,
          fmt::format("{} in training mode {}", isNorm ? "a norm" : "dropout",
                      fails    ? consequenceOf(fact)
                      : isNorm ? "uses the statistics of each batch, and not its own"
                               : "changes the results at random"),
          {{"eval"}}};
}

}  // namespace

void findFaultsOfCalls(const Placement& placement, Assessment& assessment) {
  for (const Node* call : placement.dataflow().calls()) {
    const Fact& fact = placement.factOn(*call);
    if (trainingSwitchOf(*call)) {
      assessment.add(findingForTraining(*call, fact), call);
    } else if (fact.isFault()) {
      assessment.add(findingFor(*call, fact, placement.target()), call);
    } else if (maySqueezeDynamicSize(*call, placement.dataflow().program())) {
      assessment.add(
          {.kind = "unsupported-call",
           .message = "a squeeze keeps a dynamic size in the .pte, which fails when that is 1",
           .advice = "name the dimensions to squeeze in the model"},
          call);
    } else if (takesNegativeZero(*call)) {
      assessment.addUnjudged("a .pte may hold the number -0.0 as 0.0", call);
    } else if (fact.kind == Fact::Kind::Unknown) {
      assessment.addUnjudged(fmt::format("{} was not measured{}{}", call->op(),
                                         fact.causes.empty() ? "" : " ", fact.causesInWords()),
                             call);
    }
  }
}

}  // namespace pt2opt
