// Findings where a program breaks what XNNPACK assumes; see target/lowering.h.

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "assess/findings.h"
#include "ir/printer.h"
#include "ir/straight_line.h"
#include "target/linear_claims.h"
#include "target/lowering.h"

namespace pt2opt {
namespace {

/// Equal for two conversions with the same scales and zero points.
std::string scalesOf(const Node& conversion) {
  std::string key;
  for (size_t i = 1; i < std::min<size_t>(conversion.arguments().size(), 3); ++i)
    key += toString(conversion.arguments()[i].argument) + " ";
  return key;
}

/// Equal for two readers for which XNNPACK would convert a stored tensor in the same way.
std::string conversionFor(Node& reader, const Value& stored, const Placement& placement) {
  if (has(reader, Trait::Dequantizes) && reader.self() == &stored) return scalesOf(reader);
  const std::optional<Layer> layer = Layer::of(reader);
  if (placement.isIntegerLayer(reader) && layer && layer->bias() == &stored) {
    const Node* input = conversionBehind(layer->input(), Trait::Dequantizes);
    const bool isStatic = input->passed("scale").value() == nullptr;
    return isStatic
               ? scalesOf(*input) + scalesOf(*conversionBehind(layer->weight(), Trait::Dequantizes))
               : "";
  }
  return "";
}

void findMisreadTensors(const Placement& placement, Assessment& assessment) {
  const Dataflow& dataflow = placement.dataflow();
  for (const auto& input : dataflow.program().graph().inputs()) {
    if (!input->isStored()) continue;
    const Tensor& tensor = dataflow.program().storedFor(*input).tensor;
    std::set<std::string> conversions;
    for (Node* reader : dataflow.readersOf(*input)) {
      if (!placement.factOn(*reader).usesDelegate()) continue;
      if (losesOffset(tensor) && !input->is(InputKind::Parameter)) {
        assessment.add({"stored-layout", Severity::Wrong,
                        "before ExecuTorch 1.6, XNNPACK reads a stored tensor from the start of "
                        "its storage, and these lie further in",
                        legalizing(placement.target())},
                       reader);
      }
      conversions.insert(conversionFor(*reader, *input, placement));
      if (conversions.size() < 2) continue;
      assessment.add({"shared-tensor", Severity::Wrong,
                      "XNNPACK converts a stored tensor for its first reader, and these need it "
                      "in another form",
                      legalizing(placement.target())},
                     reader);
    }
  }
}

void findUnequalScales(const Node& call, const Placement& placement, Assessment& assessment) {
  if (!hasUnequalScales(call, *placement.target().staticFormat)) return;
  assessment.add({.kind = "scales",
                  .message = "in int8, a pool, a join or a view needs one scale for its operands "
                             "and its result, or the .pte does not load",
                  .advice = "quantize the original with activations=static"},
                 &call);
}

void findMisreadConversion(const Node& call, const Placement& placement, Assessment& assessment) {
  const Node* before = call.self() != nullptr ? call.self()->producer() : nullptr;
  const Node* after = call.results().empty() ? nullptr : call.results().front()->soleUser();
  if (before == nullptr || !has(*before, Trait::Dequantizes) || placement.isIntegerLayer(call) ||
      (after != nullptr && placement.isIntegerLayer(*after)) ||
      !placement.target().staticFormat->misreadsDequantize(
          call, after != nullptr && has(*after, Trait::Quantizes)))
    return;
  assessment.add({.kind = "scales",
                  .message = "XNNPACK takes a call in floats for one in int8, since a dequantize "
                             "gives its operand, and fails while lowering",
                  .advice = "quantize the original with activations=static"},
                 &call);
}

void findNormAfterTransposedGroups(const Node& call, const Placement& placement,
                                   Assessment& assessment) {
  Node* before = call.self() != nullptr ? call.self()->producer() : nullptr;
  if (!has(call, Trait::BatchNorm) || before == nullptr || !isTransposedConvolution(*before) ||
      placement.factOn(*before).path != "D" || !call.self()->hasOneUse())
    return;
  const std::optional<Layer> layer = Layer::of(*before);
  if (!layer || layer->groups() == 1) return;
  assessment.add({"unsupported-call",
                  Severity::Fails,
                  "a batch norm after a transposed convolution with groups fails while lowering",
                  {{"fold-batch-norm"}}},
                 &call);
}

bool isDelegatedCopy(const Node& call, const Placement& placement) {
  if (call.self() == nullptr || call.result() == nullptr) return false;
  if (atenName(call) == "clone") return placement.factOn(call).path == "D";
  return atenName(call) == "contiguous" &&
         &placement.dataflow().rootOf(*call.result()) == call.result();
}

/// The delegate drops a copy, and then cannot give out both it and its original.
void findCopiesThatLeave(const Placement& placement, Assessment& assessment) {
  const Dataflow& dataflow = placement.dataflow();
  IdMap<Value, bool> leaves;
  dataflow.program().graph().exit().forEachOperand(
      [&](Value& output) { leaves[originOf(output)] = true; });
  for (const Node* call : dataflow.calls() | std::views::reverse) {
    const std::string_view path = placement.factOn(*call).path;
    if (path.starts_with('D') || isDelegatedCopy(*call, placement)) continue;
    // Lowering removes a call without a path, so its operand stands for its result.
    if (!path.empty() || (call->result() != nullptr && leaves.get(*call->result())))
      call->forEachOperand([&](Value& operand) { leaves[originOf(operand)] = true; });
  }
  IdMap<Value, const Value*> originals;
  for (const Node* call : dataflow.calls()) {
    if (!isDelegatedCopy(*call, placement)) continue;
    const Value& operand = originOf(*call->self());
    const Value* original = originals.get(operand) != nullptr ? originals.get(operand) : &operand;
    originals[*call->result()] = original;
    if (original->producer() == nullptr ||
        !placement.factOn(*original->producer()).path.ends_with('D') ||
        !leaves.get(*call->result()) || !std::exchange(leaves[*original], true))
      continue;
    assessment.add(
        {.kind = "copied-result",
         .message = "a tensor and its copy both leave the delegate, which fails while lowering",
         .advice = "leave the clone or the contiguous() out of the model"},
        call);
  }
}

}  // namespace

bool hasUnequalScales(const Node& call, const StaticFormat& format) {
  const std::optional<StaticFormat::Call> description = format.describe(call);
  const Node* after = call.result() != nullptr ? call.result()->soleUser() : nullptr;
  if (!description || description->kind != StaticFormat::Kind::SharesScale ||
      !description->isWorthwhile || after == nullptr || !has(*after, Trait::Quantizes))
    return false;
  std::set<std::string> scales = {scalesOf(*after)};
  for (const Value* operand : tensorsReadBy(call)) {
    if (operand->producer() == nullptr || !has(*operand->producer(), Trait::Dequantizes))
      return false;
    scales.insert(scalesOf(*operand->producer()));
  }
  return scales.size() > 1;
}

void findFaultsInDelegate(const Placement& placement, Assessment& assessment) {
  findMisreadTensors(placement, assessment);
  findCopiesThatLeave(placement, assessment);
  for (const Node* call : placement.dataflow().calls()) {
    if (placement.factOn(*call).path != "D") continue;
    findUnequalScales(*call, placement, assessment);
    findNormAfterTransposedGroups(*call, placement, assessment);
    findMisreadConversion(*call, placement, assessment);
  }
  for (const Node* product : batchedLinearProducts(placement.dataflow().program().graph())) {
    assessment.add(
        {"batched-linear", Severity::Fails,
         "a linear layer that was decomposed into a `bmm` fails while lowering",
         legalizing(placement.target()), "lower the program without decomposing it first"},
        product);
  }
}

}  // namespace pt2opt
