// Findings on the inputs and the state that a lowered program writes to.

#include <fmt/format.h>

#include <map>

#include "assess/findings.h"
#include "ir/ops/training.h"
#include "ir/straight_line.h"
#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

bool isAllZeros(const Tensor& tensor) {
  bool isZero = true;
  streamElements(tensor, [&](std::string_view bytes) {
    isZero = isZero && bytes.find_first_not_of('\0') == std::string_view::npos;
  });
  return isZero;
}

/// As the second step of a delay line does.
bool takesOldState(Value& state, const Dataflow& dataflow) {
  const Node& writer = *dataflow.writerOf(state);
  Value* source = writer.passed("src").value();
  // In a functional program, the exit hands on the other state as it is.
  const Program& program = dataflow.program();
  for (size_t i = 0; i < program.outputSpecs.size() && source == nullptr; ++i) {
    if (program.outputSpecs[i].isMutation() && program.outputSpecs[i].target == state.spec()->fqn)
      source = program.graph().outputs()[i].argument.value();
  }
  return source != nullptr && source != &state && originOf(*source).isStored() &&
         dataflow.writerOf(*source) != nullptr;
}

}  // namespace

void findFaultsOfWrites(const Dataflow& dataflow, Assessment& assessment) {
  std::map<StoragePtr, int> sharers;
  for (const auto& input : dataflow.program().graph().inputs()) {
    if (input->isStored()) ++sharers[dataflow.program().storedFor(*input).tensor.storage];
  }
  for (const auto& input : dataflow.program().graph().inputs()) {
    const Node* writer = dataflow.writerOf(*input);
    if (writer == nullptr) continue;
    if (dataflow.isWrittenWithGradients(*input)) {
      assessment.add({"gradients", Severity::Fails,
                      "a tensor that the program writes to was exported with gradients on, which "
                      "fails while lowering",
                      legalizing(*assessment.target), "export under torch.no_grad()"},
                     writer);
    }
    if (!input->isStored()) {
      assessment.add({.kind = "written-input",
                      .severity = Severity::Wrong,
                      .message = fmt::format("the program writes to its input '{}', so the .pte "
                                             "returns that before its results",
                                             input->name()),
                      .remedy = {{"specialize:copy=" + input->name()}},
                      .advice = "the caller then sees no write; if it has to, make the tensor a "
                                "buffer in the model, or return it"},
                     writer);
      continue;
    }
    const Tensor& tensor = dataflow.program().storedFor(*input).tensor;
    if (input->is(InputKind::Constant) || (tensor.hasValues() && sharers[tensor.storage] > 1)) {
      assessment.add({.kind = "written-state",
                      .message = "a write to a constant, or to a tensor that shares its memory, "
                                 "fails while lowering",
                      .advice = "make it a buffer of its own in the model"},
                     writer);
    }
    if (takesOldState(*input, dataflow)) {
      assessment.add(
          {.kind = "written-state",
           .message = "state that takes over the values of other state fails while lowering",
           .advice = "keep the two in one buffer in the model"},
          writer);
    }
    // The counter of a batch norm is never read, and `eval` takes the write away.
    if (!tensor.hasValues() || isAllZeros(tensor) || trainingSwitchOf(*writer) ||
        input->spec()->fqn.ends_with("num_batches_tracked"))
      continue;
    assessment.add({.kind = "initial-state",
                    .severity = Severity::Wrong,
                    .message = "the .pte does not hold the first values of state that it writes to",
                    .advice = "start that state at zero in the model, or lower with ExecuTorch's "
                              "InitializedMutableBufferPass"},
                   writer);
  }
}

}  // namespace pt2opt
