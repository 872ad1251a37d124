// Before and after:
//
//   parameter w: float64   =>  parameter w: float32
//   input x: float64           input x: float64
//   y = aten.linear(x, w)      a = aten._to_copy(x, dtype=float32)
//                              b = aten.linear(a, w)
//                              y = aten._to_copy(b, dtype=float64)

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "edit/input_edit.h"
#include "passes/dialect.h"
#include "passes/passes.h"
#include "passes/precision/narrow/integer_ranges.h"
#include "passes/precision/narrow/narrowing.h"
#include "passes/precision/options.h"
#include "run/numbers.h"
#include "support/text.h"
#include "target/call_features.h"

namespace pt2opt::passes {
namespace {

/// Whether float32 would make the number infinite, or take its digits on the way to 0.
bool isBeyondFloat32(double number) {
  return std::isfinite(number) && number != 0 &&
         (std::abs(number) > FLT_MAX || std::abs(number) < FLT_MIN);
}

/// Finds the numbers that float32 cannot hold, and all that may be as large or small because of
/// them.
class FloatRanges {
 public:
  explicit FloatRanges(Rewriter& rewriter) : analysis_(rewriter.analysis()) {
    const Program& program = rewriter.program();
    for (const auto& input : program.graph().inputs()) {
      if (!input->isStored() || !isFloat64(*input)) continue;
      const Tensor& tensor = program.storedFor(*input).tensor;
      if (tensor.hasValues() &&
          isBeyondFloat32(Statistics::of(rewriter.backend(), tensor).absMax()))
        beyond_.insert(analysis_.aliasSetOf(*input));
    }
    forEachNode(program.graph(), [&](const Node& call) {
      // A mask of the least float64 ends at these.
      const bool isBounded = isOneOf(
          atenName(call), {"softmax", "_softmax", "_safe_softmax", "scaled_dot_product_attention"});
      if (isBounded || !meetsSuchNumbers(call)) return;
      for (const auto& result : call.results()) {
        if (isFloat64(*result)) beyond_.insert(analysis_.aliasSetOf(*result));
      }
    });
  }

  bool mayBeBeyond(const Value& value) const {
    return isFloat64(value) && beyond_.contains(analysis_.aliasSetOf(value));
  }

  bool meetsSuchNumbers(const Node& call) const {
    bool meets = std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
      return isBeyondFloat32(ArgumentView(&named.argument).number().value_or(0));
    });
    call.forEachOperand([&](const Value& operand) { meets |= mayBeBeyond(operand); });
    return meets;
  }

 private:
  static bool isFloat64(const Value& value) {
    return value.tensorType() != nullptr && value.tensorType()->dtype == DType::Float64;
  }

  Analysis& analysis_;
  std::set<Analysis::AliasSet> beyond_;
};

/// An integer tensor is narrowed only for a reader that takes it so, or it would be cast back at
/// once.
bool hasInt32Reader(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.user() != nullptr &&
           (use.user()->hasSubgraphs() || IntegerRanges::takesInt32(*use.user()));
  });
}

void runNarrow(Rewriter& rewriter, const Options& options) {
  refuseEdge(rewriter.program());
  warnOfIdleKeeps(rewriter, options);
  const std::vector<std::string>& keep = options.list("keep");
  const bool convertsInterface = options.text("io") == "convert";
  std::optional<InputEdit> inputs;
  if (convertsInterface) inputs.emplace(rewriter);
  const auto isKept = [&](const Value& value) {
    return value.spec() != nullptr && matchesInput(keep, value);
  };

  const FloatRanges floatRanges(rewriter);
  const Narrowing floats{DType::Float64,
                         DType::Float32,
                         [&](const Node& call) -> Obstacle {
                           if (matchesNode(keep, call)) return {Reason::Asked};
                           if (touchesComplex(call))
                             return {Reason::Unsupported, "it works on complex numbers"};
                           if (!floatRanges.meetsSuchNumbers(call)) return {};
                           return {Reason::OutOfRange, "its numbers may be beyond float32"};
                         },
                         [&](const Value& value) -> Obstacle {
                           if (isKept(value)) return {Reason::Asked};
                           if (!floatRanges.mayBeBeyond(value)) return {};
                           return {Reason::OutOfRange, "its values may be beyond float32"};
                         },
                         true,
                         convertsInterface};
  const size_t floatCalls = floats.run(rewriter);
  rewriter.endPhase();

  const IntegerRanges ranges(rewriter);
  const Narrowing integers{
      DType::Int64,
      DType::Int32,
      [&](const Node& call) -> Obstacle {
        if (matchesNode(keep, call)) return {Reason::Asked};
        if (IntegerRanges::takesInt32(call)) return {};
        return {Reason::Unsupported, "it is not known to take int32"};
      },
      [&](const Value& value) -> Obstacle {
        if (isKept(value)) return {Reason::Asked};
        if (!ranges.fitsInt32(value)) return {Reason::OutOfRange, "its values may be beyond int32"};
        const bool isSource =
            value.producer() == nullptr || tensorsReadBy(*value.producer()).empty();
        return isSource && !hasInt32Reader(value)
                   ? Obstacle{Reason::Unsupported, "no call would read it as int32"}
                   : Obstacle();
      },
      false,
      convertsInterface};
  const size_t integerCalls = integers.run(rewriter);

  rewriter.report().note(
      fmt::format("{} in float32 and {} in int32", counted(floatCalls, "call"), integerCalls));
  if (!inputs || !rewriter.changed()) return;
  rewriter.report().log().changedDTypes = true;
  inputs->refitSamples(true);
}

}  // namespace

Pass narrow() {
  using enum OptionSpec::Type;
  return {
      "narrow",
      "Turn float64 into float32, and int64 into int32 where that fits",
      "Delegates take no float64, and some no int64. Floats are narrowed everywhere but in "
      "state that the program writes, in random calls, and in all that follows from numbers that "
      "float32 cannot "
      "hold. Integers are narrowed only where bounds on their values follow from constants, "
      "ranges of sizes and plain arithmetic, so they stay exact. An input has such bounds if "
      "an embedding looks it up. Weights keep their names.",
      {{"io", Text, "keep|convert", "keep", "Whether inputs and float results keep their dtype"},
       {"keep", List, "GLOB", "",
        "Leave these calls and tensors as they are, by operator, name or module"}},
      runNarrow,
      Exactness::Lossy};
}

}  // namespace pt2opt::passes
