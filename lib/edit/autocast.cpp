#include "edit/autocast.h"

#include "infer/derive.h"
#include "pass/builder.h"

namespace pt2opt {
namespace {

/// The dtype that the call's result has on the CPU, if that is known and is not the recorded one.
std::optional<DType> otherDTypeOf(const Node& call, size_t index, Rewriter& rewriter) {
  const Derivation derivation = rewriter.analysis().deriver().derive(call);
  const TensorType* recorded = call.results()[index]->tensorType();
  const auto* derived =
      index < derivation.types.size() ? std::get_if<TensorType>(&derivation.types[index]) : nullptr;
  if (recorded == nullptr || derived == nullptr || derived->dtype == recorded->dtype)
    return std::nullopt;
  return derived->dtype;
}

/// Casts the 16-bit operands to float32. Casting only the result would come too late for a call
/// that ran in float32 to avoid an overflow.
void widenOperands(Node& call, Rewriter& rewriter) {
  rewriter.edits().rewire(call, [&](Value& operand) -> std::optional<Argument> {
    const TensorType* type = operand.tensorType();
    if (type == nullptr || numberKind(type->dtype) != NumberKind::Real ||
        itemSize(type->dtype) != 2)
      return std::nullopt;
    return Argument::of(Builder(rewriter, call).cast(operand, DType::Float32));
  });
}

/// Gives `result` the dtype `given`, and its users a cast back to the recorded one.
void castResult(Node& call, Value& result, DType given, const Node& next, Rewriter& rewriter) {
  const DType recorded = std::exchange(rewriter.edits().tensorType(result).dtype, given);
  Value& cast = Builder(rewriter, next).cast(result, recorded);
  rewriter.edits().metadata(*cast.producer()) = call.metadata();
  rewriter.edits().interpose(result, cast);
}

}  // namespace

bool isUnderAutocast(const Node& call) {
  const Node* owner = call.graph().owner();
  return owner != nullptr &&
         (owner->op() == "higher_order.wrap_with_autocast" || isUnderAutocast(*owner));
}

void keepRecordedDTypes(Rewriter& rewriter) {
  forEachGraph(rewriter.program().graph(), [&](Graph& graph) {
    for (auto call = graph.nodes().begin(); call != graph.nodes().end(); ++call) {
      if (!isUnderAutocast(*call) || call->hasSubgraphs()) continue;
      for (size_t i = 0; i < call->results().size(); ++i) {
        if (!otherDTypeOf(*call, i, rewriter)) continue;
        Value& result = *call->results()[i];
        rewriter.report().changed(*call, "cast", "to " + nameOf(result.tensorType()->dtype));
        if (result.tensorType()->dtype == DType::Float32) widenOperands(*call, rewriter);
        const Node& next = std::next(call) != graph.nodes().end() ? *std::next(call) : graph.exit();
        if (const std::optional<DType> given = otherDTypeOf(*call, i, rewriter))
          castResult(*call, result, *given, next, rewriter);
      }
    }
  });
}

}  // namespace pt2opt
