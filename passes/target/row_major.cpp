#include "passes/target/row_major.h"

#include <algorithm>
#include <ranges>

#include "edit/input_edit.h"
#include "infer/propagation.h"
#include "ir/ops/higher_order.h"
#include "ir/straight_line.h"
#include "ir/symbolic/algebra.h"
#include "ir/tensor/relayout.h"
#include "measure/example.h"
#include "pass/builder.h"
#include "support/text.h"
#include "target/lowering.h"

namespace pt2opt::passes {
namespace {

bool needsFittingStrides(const Node& call) {
  return isOneOf(atenName(call), {"view", "_unsafe_view", "view_as"}) &&
         call.op() != "aten.view.dtype";
}

/// The values whose layout decides what the program computes: by what `as_strided` sees, or by
/// whether a write goes to a view or to a copy.
IdMap<Value, bool> valuesThatNeedTheirLayout(const Program& program, const Analysis& analysis) {
  std::vector<Node*> calls;
  forEachNode(program.graph(), [&](Node& call) { calls.push_back(&call); });
  IdMap<Value, bool> needsLayout;
  for (const Node* call : calls | std::views::reverse) {
    const auto isWritten = [&](const auto& result) { return analysis.facts(*result).isWritten; };
    const auto inherits = [&](const auto& result) { return needsLayout.get(*result); };
    const bool mayCopy = needsFittingStrides(*call) || has(*call, Trait::MayCopy);
    const bool passesLayoutOn = !has(*call, Trait::IgnoresStrides, Trait::AlwaysRowMajor);
    const Effects& effects = analysis.effects(*call);
    // The bodies of control flow have to agree in the strides of what they take and give.
    const std::optional<HigherOrderCall> flow = HigherOrderCall::of(*call);
    const bool isControlFlow = call->hasSubgraphs() && !(flow && flow->isRegion());
    if (effects.seesStorage || isControlFlow || atenName(*call) == "sym_stride" ||
        call->op() == "aten.view.dtype" || atenName(*call) == "view_as_complex" ||
        (mayCopy && std::ranges::any_of(call->results(), isWritten)) ||
        (passesLayoutOn && std::ranges::any_of(call->results(), inherits)))
      call->forEachOperand([&](Value& operand) { needsLayout[originOf(operand)] = true; });
  }
  return needsLayout;
}

/// Derives the new strides, and copies the operand of each `view` that they do not allow.
class ViewFitting final : public TypePropagation {
 public:
  explicit ViewFitting(Rewriter& rewriter)
      : TypePropagation(rewriter.edits().program(),
                        [&]() -> Backend& { return rewriter.backend(); }),
        rewriter_(rewriter),
        example_(rewriter.program()) {}

  void dropConversion(const Node& call) { isConversionToDrop_[call] = true; }

 private:
  bool prepare(Node& call) override {
    if (isConversionToDrop_.get(call)) {
      rewriter_.edits().setArgument(call, "memory_format", {Literal(MemoryFormat::Contiguous)});
      rewriter_.report().changed(call, "relaid", "as row-major");
      rewriter_.report().log().changedLayouts = true;
      return true;
    }
    if (!needsFittingStrides(call) || call.self() == nullptr || call.result() == nullptr)
      return false;
    const std::optional<Geometry> from = example_.geometryOf(*call.self());
    const std::optional<Geometry> to = example_.geometryOf(*call.result());
    if (!from || !to || from->stridesAsView(to->sizes)) return false;
    Value& copy = Builder(rewriter_, call).rowMajorCopy(*call.self());
    rewriter_.edits().setArgumentAt(call, 0, Argument::of(copy));
    return true;
  }

  Rewriter& rewriter_;
  Example example_;
  IdMap<Node, bool> isConversionToDrop_;
};

bool isRowMajorAlready(const Value& input, const Program& program) {
  if (!input.isStored()) {
    const std::optional<Geometry> example = input.tensorType()->exampleGeometry();
    return !example || example->isContiguous();
  }
  const Tensor& tensor = program.storedFor(input).tensor;
  return tensor.geometry.isContiguous() && !losesOffset(tensor) &&
         !staysChannelsLast(tensor.geometry);
}

Reason whyLayoutStays(const Value& input, Rewriter& rewriter) {
  const AliasFacts& facts = rewriter.analysis().facts(input);
  if (facts.isStorageSeen) return Reason::Layout;
  if (!input.isStored()) return rewriter.protection().skips(input) ? Reason::Skipped : Reason::None;
  if (!rewriter.program().storedFor(input).tensor.hasValues()) return Reason::NoValues;
  // Another name for the same memory would no longer see the writes.
  if (facts.isWritten) return Reason::Written;
  return rewriter.protection().ofName(input);
}

}  // namespace

void makeTensorsRowMajor(Rewriter& rewriter) {
  const Program& program = rewriter.program();
  std::vector<Value*> inputs;
  for (const auto& input : program.graph().inputs()) {
    const TensorType* type = input->tensorType();
    if (type != nullptr && type->layout == Layout::Strided && input->isUsed() &&
        !isRowMajorAlready(*input, program))
      inputs.push_back(input.get());
  }
  std::vector<const Node*> conversions;
  rewriter.forEachCall([&](const Node& call) {
    if (convertsToChannelsLast(call) && call.result() != nullptr) conversions.push_back(&call);
  });
  if (inputs.empty() && conversions.empty()) return;
  const IdMap<Value, bool> needsLayout = valuesThatNeedTheirLayout(program, rewriter.analysis());
  std::erase_if(inputs, [&](const Value* input) {
    const Reason reason =
        needsLayout.get(*input) ? Reason::Layout : whyLayoutStays(*input, rewriter);
    if (reason != Reason::None && input->isStored()) rewriter.report().kept(*input, reason);
    return reason != Reason::None;
  });
  std::erase_if(conversions, [&](const Node* call) {
    // `contiguous` may now return its operand where it copied, or the other way round.
    const bool mayAlias = has(*call, Trait::Converts);
    const AliasFacts& facts = rewriter.analysis().facts(*call->result());
    const bool stays = needsLayout.get(*call->result()) ||
                       (mayAlias && (facts.isWritten || (facts.isReturned && facts.hasInput)));
    if (stays) rewriter.report().kept(*call, Reason::Layout);
    return stays;
  });
  if (inputs.empty() && conversions.empty()) return;

  std::optional<InputEdit> samples;
  if (!std::ranges::all_of(inputs, &Value::isStored)) samples.emplace(rewriter);
  ViewFitting fitting(rewriter);
  for (const Node* call : conversions) fitting.dropConversion(*call);
  for (Value* input : inputs) {
    TensorType& type = rewriter.edits().tensorType(*input);
    type.strides = rowMajorStrides(type.sizes);
    type.offset = {};
    fitting.markChanged(*input);
    if (!input->isStored()) {
      rewriter.report().note("the input '" + input->name() + "' is now row-major");
      continue;
    }
    rewriter.report().changed(*input, "relaid", "as row-major");
    Tensor& tensor = rewriter.edits().program().storedFor(*input).tensor;
    tensor = withStrides(tensor, Geometry::contiguous(tensor.geometry.sizes).strides);
    // The .pte would hold it in this form in any case.
    rewriter.budget().exempt(tensor.bytes());
    rewriter.report().log().changedLayouts = true;
  }
  fitting.run();
  if (samples) samples->refitSamples(true);
}

}  // namespace pt2opt::passes
