// Findings on tensors whose dimensions lie in memory in another order than the row-major one.
//
// Lowering turns each view into a row-major copy. So a tensor has another order only if it comes in
// so, is stored channels-last, or is converted. That order then spreads as it does in PyTorch.

#include <fmt/format.h>

#include <algorithm>

#include "assess/findings.h"
#include "ir/straight_line.h"
#include "support/text.h"
#include "target/lowering.h"

namespace pt2opt {
namespace {

/// A reduction of all elements does not, nor does a call that only takes over a size or a dtype.
bool seesOrderOfElements(const Node* call) {
  const bool reducesAll = isOneOf(atenName(*call), {"sum", "mean", "max", "min", "any", "all"}) &&
                          call->result() != nullptr && call->result()->rank() == 0;
  return !reducesAll && !has(*call, Trait::ReadsOnlyType) && !atenName(*call).starts_with("new_");
}

void findStridedInputs(const Placement& placement, Assessment& assessment) {
  const Dataflow& dataflow = placement.dataflow();
  for (Value* input : dataflow.program().inputsOfKind(InputKind::User)) {
    const std::optional<Geometry> geometry = dataflow.example().geometryOf(*input);
    const auto reader = std::ranges::find_if(dataflow.readersOf(*input), seesOrderOfElements);
    const bool isReturned = std::ranges::any_of(input->uses(), [](const Use& use) {
      return use.user() != nullptr && use.user() == &use.user()->graph().exit();
    });
    const bool isRead = reader != dataflow.readersOf(*input).end();
    if (!geometry || geometry->isContiguous() || !(isRead || isReturned)) continue;
    assessment.add({"input-layout", Severity::Wrong,
                    fmt::format("the example for '{}' had the strides {}, so the .pte misreads a "
                                "row-major input",
                                input->name(), toString(geometry->strides)),
                    legalizing(placement.target()), "export with a contiguous example"},
                   isRead ? *reader : nullptr);
  }
}

/// The copy that a view becomes has other strides, and none of the memory around it.
void findStridedViews(const Dataflow& dataflow, Assessment& assessment) {
  for (const Node* call : dataflow.calls()) {
    if (!atenName(*call).starts_with("as_strided") || call->self() == nullptr) continue;
    const std::optional<Geometry> own = dataflow.example().geometryOf(*call->self());
    const std::optional<Geometry> root =
        dataflow.example().geometryOf(dataflow.rootOf(*call->self()));
    if (own && (!own->isContiguous() || own->offset != 0)) {
      assessment.add(
          {.kind = "strided-view",
           .severity = Severity::Wrong,
           .message =
               "as_strided gets a row-major copy of its operand, and so reads other elements",
           .advice = "give it a contiguous tensor in the model"},
          call);
    } else if (!own || !root || own->numel() != root->numel()) {
      assessment.addUnjudged("as_strided was not measured on a part of a tensor", call);
    }
  }
}

class ChannelsLastTensors {
 public:
  ChannelsLastTensors(const Placement& placement, Assessment& assessment)
      : placement_(placement), assessment_(assessment) {}

  void run() {
    const Program& program = placement_.dataflow().program();
    for (const auto& input : program.graph().inputs()) {
      isChannelsLast_[*input] =
          input->isStored() && staysChannelsLast(program.storedFor(*input).tensor.geometry);
    }
    for (const Node* call : placement_.dataflow().calls()) visit(*call);
  }

 private:
  bool isChannelsLast(Value* value) const {
    return value != nullptr && isChannelsLast_.get(originOf(*value));
  }

  void visit(const Node& call) {
    bool reads = false;
    bool readsRowMajor = false;
    call.forEachOperand([&](Value& operand) {
      reads |= isChannelsLast(&operand);
      readsRowMajor |= !isChannelsLast(&operand) && operand.rank() == 4;
    });
    const bool isView = has(call, Trait::View, Trait::ViewCopy) && !has(call, Trait::Converts);
    if (reads) judge(call, isView || (readsRowMajor && has(call, Trait::Promotes)));
    for (const Value* result : tensorsGivenBy(call)) {
      const std::optional<Geometry> geometry = placement_.dataflow().example().geometryOf(*result);
      isChannelsLast_[*result] = convertsToChannelsLast(call) ||
                                 (reads && !isView && geometry && staysChannelsLast(*geometry));
    }
  }

  void judge(const Node& call, bool mixesLayouts) {
    const Fact& fact = placement_.factOn(call);
    const std::optional<Layer> layer = Layer::of(call);
    const bool isInKernel = contains(fact.path, "K");
    if (isInKernel ? mixesLayouts
                   : fact.usesDelegate() && layer && isChannelsLast(layer->weight())) {
      assessment_.add({"channels-last", Severity::Fails,
                       "a channels-last tensor meets a call that needs a row-major one",
                       legalizing(placement_.target()), "leave channels_last out of the model"},
                      &call);
    } else if (isInKernel) {
      assessment_.addUnjudged("kernels were not measured on channels-last tensors", &call);
    }
  }

  const Placement& placement_;
  Assessment& assessment_;
  IdMap<Value, bool> isChannelsLast_;
};

}  // namespace

void findFaultsOfLayout(const Placement& placement, Assessment& assessment) {
  findStridedInputs(placement, assessment);
  findStridedViews(placement.dataflow(), assessment);
  ChannelsLastTensors(placement, assessment).run();
}

}  // namespace pt2opt
