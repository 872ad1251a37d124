// What keeps a program from loading at all, and from running in stock PyTorch on a CPU.

#include <fmt/format.h>

#include "assess/findings.h"
#include "ir/ops/wrapped_call.h"
#include "support/text.h"

namespace pt2opt {
namespace {

const Node* firstReaderOf(const Value& value) {
  const Node* first = nullptr;
  for (const Use& use : value.uses()) {
    if (use.user() != nullptr && (first == nullptr || use.user()->id() < first->id()))
      first = use.user();
  }
  return first;
}

void findOtherDevice(const Value& value, const Node* call, Assessment& assessment) {
  const TensorType* type = value.tensorType();
  if (type == nullptr || type->device.type == "cpu" || type->device.isMeta()) return;
  assessment.add({"device",
                  Severity::Fails,
                  fmt::format("it was exported for {}, and the target is a CPU", type->device.type),
                  {{"move-to-device:to=cpu"}}},
                 call);
}

void findSlowIntegers(const Node& call, Assessment& assessment) {
  const Target& target = *assessment.target;
  if (atenName(call) == "_int_mm" && target.instructions.empty()) {
    assessment.add(
        {.kind = "instructions",
         .severity = Severity::Slow,
         .message = "aten._int_mm is far slower than floats on a CPU without AVX-512 VNNI",
         .advice = "quantize the original with for=aten"},
        &call);
  } else if (has(call, Trait::Quantizes, Trait::Dequantizes) && atenName(call).empty()) {
    assessment.add({.kind = "simulated-integers",
                    .severity = Severity::Slow,
                    .message = "PyTorch only simulates these integers, and computes in floats",
                    .advice = fmt::format("quantize the original with for={}", target.name)},
                   &call);
  }
}

}  // namespace

void findUnloadableTensors(const Program& program, Assessment& assessment) {
  for (const auto& input : program.graph().inputs()) {
    findOtherDevice(*input, firstReaderOf(*input), assessment);
    if (!input->isStored() || !input->isUsed()) continue;
    const Stored& stored = program.storedFor(*input);
    if (stored.pickled) {
      assessment.addUnjudged(
          "a tensor subclass or an object runs code of its own; "
          "unwrap-subclasses may make plain tensors of it",
          firstReaderOf(*input));
    } else if (!stored.tensor.hasValues()) {
      assessment.add({.kind = "no-weights",
                      .message = "stored tensors have no values",
                      .advice = "give them some with set-weights"},
                     firstReaderOf(*input));
    }
  }
  forEachNode(program.graph(), [&](const Node& call) {
    for (const auto& result : call.results()) findOtherDevice(*result, &call, assessment);
  });
}

void findFaultsInPyTorch(const Program& program, Assessment& assessment) {
  const Target& target = *assessment.target;
  if (program.origin.isEdge())
    assessment.add({"dialect", Severity::Fails, "only ExecuTorch loads the Edge dialect"}, nullptr);
  forEachNode(program.graph(), [&](const Node& call) {
    const std::string op = operatorCalledBy(call);
    const std::string space = op.substr(0, op.find('.'));
    const bool isStock = !call.callsOperator() ||
                         isOneOf(space, {"aten", "prims", "higher_order"}) ||
                         (space == "mkldnn" && !target.instructions.empty());
    if (const Obstacle lack = target.whyNotTaken(call)) {
      assessment.add(
          {"no-kernel", Severity::Fails, fmt::format("{} {}", call.family(), lack.detail),
           call.info().generalForm.empty() ? Remedy() : legalizing(target)},
          &call);
    } else if (!isStock) {
      assessment.addUnjudged(
          fmt::format("not every PyTorch has the operators of {} without an import", space), &call);
    }
    findSlowIntegers(call, assessment);
  });
}

}  // namespace pt2opt
