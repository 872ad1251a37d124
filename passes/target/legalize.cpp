// For ExecuTorch, which has no kernel for `sort`:
//
//   y, _ = aten.sort(x)  =>  y, _ = aten.topk(x, 8, -1, False)

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "assess/placement.h"
#include "edit/device_operators.h"
#include "fold/fold.h"
#include "ir/preserved_calls.h"
#include "ir/straight_line.h"
#include "ir/symbolic/symbols.h"
#include "ir/tensor/relayout.h"
#include "match/apply.h"
#include "match/constants.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "passes/target/row_major.h"
#include "run/signature.h"
#include "support/sizes.h"
#include "target/linear_claims.h"
#include "target/lowering.h"

namespace pt2opt::passes {
namespace {

/// A rule is idle where the target runs all that it matches, so a new kernel needs no new rules.
void replaceFailingCalls(Rewriter& rewriter, const Target& target) {
  const Dataflow dataflow(rewriter.program());
  const Placement placement(dataflow, target);
  const auto isOld = [last = rewriter.program().graph().ids().nodes](const Node& call) {
    return call.id() < last;
  };
  const auto isStored = [&](const Value& value) {
    return rewriter.analysis().outermost(value).isStored();
  };
  const auto fails = [&](const Node& call) {
    return touchesComplex(call) ||
           (isOld(call) ? placement.factOn(call)
                        : Facts::of(target.facts).about({call, isStored, {}}))
               .isFault();
  };
  if (std::ranges::none_of(dataflow.calls(), [&](const Node* call) { return fails(*call); }))
    return;
  match::RuleSet rules(rewriter.backend());
  for (const std::string_view file : target.rules) rules.readBuiltIn(std::string(file));
  match::applyRules(rewriter, rules,
                    {.action = "replaced", .isBuiltIn = true, .needsRewriting = fails});
  rewriter.endPhase();
  // The rules leave `view_as_real` of a table of complex numbers, which is then stored as real
  // ones.
  fold(rewriter, {.judge = [](const Node& call) {
         return touchesComplex(call) ? std::optional(Reason::None) : std::nullopt;
       }});
}

void dropPreservedSignatures(Rewriter& rewriter) {
  for (size_t i = 0; i < rewriter.program().moduleCalls.size(); ++i) {
    const ModuleCall& module = rewriter.program().moduleCalls[i];
    if (!module.hasSignature || module.fqn.empty()) continue;
    rewriter.report().note(
        fmt::format("the call signature of '{}' is no longer preserved", module.fqn));
    dropSignature(rewriter.edits().program().moduleCalls[i]);
  }
}

void dropGradientsOfWrittenInputs(Rewriter& rewriter) {
  const Dataflow dataflow(rewriter.program());
  for (const auto& input : rewriter.program().graph().inputs()) {
    if (!dataflow.isWrittenWithGradients(*input)) continue;
    rewriter.edits().tensorType(*input).requiresGrad = false;
    rewriter.report().note(fmt::format("'{}' no longer needs gradients", input->name()));
  }
}

/// The range of `2*s0` follows from that of `s0`, and only gets in the way of lowering.
void dropDerivedRanges(Rewriter& rewriter) {
  const Program& program = rewriter.program();
  std::vector<std::string> implied;
  for (const auto& [size, range] : program.ranges) {
    const SymExpr expr{size};
    if (expr.asSymbol() || expr.symbols().size() != 1) continue;
    const std::string symbol(expr.symbols().front());
    const std::optional<int64_t> most = acceptedRange(program, symbol).max;
    const std::optional<int64_t> top = most ? expr.evaluate({{symbol, *most}}) : std::nullopt;
    if (!range.max || (top && top <= range.max)) implied.push_back(size);
  }
  for (const std::string& size : implied) rewriter.edits().program().ranges.erase(size);
}

void restoreBatchedLinearLayers(Rewriter& rewriter) {
  IdMap<Node, bool> isBatched;
  const std::vector<const Node*> products = batchedLinearProducts(rewriter.program().graph());
  for (const Node* product : products) isBatched[*product] = true;
  if (products.empty()) return;
  match::RuleSet rules(rewriter.backend());
  rules.readBuiltIn("common.rules");
  rules.readBuiltIn("fuse/linear.rules");
  const auto needsRewriting = [&](const Node& call) {
    return isBatched.get(call) || atenName(call) == "linear";
  };
  match::applyRules(rewriter, rules,
                    {.action = "fused", .isBuiltIn = true, .needsRewriting = needsRewriting});
}

/// Stores a constant in the place of the calls that compute it. Null if that cannot be done.
Value* storeConstant(Value& constant, const Node& layer, match::Constants& constants,
                     Rewriter& rewriter) {
  const std::optional<Geometry> geometry = constant.tensorType()->geometry();
  Reason reason = geometry ? constants.whyNotConstant(constant) : Reason::Symbol;
  if (reason != Reason::None) {
    rewriter.report().kept(layer, reason);
    return nullptr;
  }
  const std::vector<const Value*> inputs = constants.inputsOf(constant);
  int64_t growth = saturatingMultiply(geometry->numel(), itemSize(constant.tensorType()->dtype));
  auto sources = std::make_shared<std::vector<std::string>>();
  for (const Value* input : inputs) {
    if (input->hasOneUse() && constant.hasOneUse())
      growth -= rewriter.program().storedFor(*input).tensor.bytes();
    std::ranges::copy(*rewriter.sourcesOf(*input), std::back_inserter(*sources));
  }
  const std::optional<Tensor> tensor =
      rewriter.budget().affords(growth) ? constants.tensorOf(constant) : std::nullopt;
  if (!tensor) {
    rewriter.report().kept(layer,
                           rewriter.budget().affords(growth) ? Reason::Failed : Reason::Growth);
    return nullptr;
  }
  rewriter.budget().charge(growth);
  rewriter.edits().discard(*originOf(constant).producer(), "folded", sources);
  return &rewriter.store(
      inputs.empty() ? InputSpec{.kind = InputKind::Constant} : *inputs.front()->spec(),
      constant.name() + kFoldedSuffix,
      withStrides(*tensor, Geometry::contiguous(geometry->sizes).strides), sources);
}

/// The delegate takes a layer only with a stored weight and bias. The folding passes leave those
/// that are broadcast or widened, since that saves bytes in PyTorch.
void storeComputedWeights(Rewriter& rewriter, const Target& target) {
  const Dataflow dataflow(rewriter.program());
  const Placement placement(dataflow, target);
  match::Constants constants(rewriter.program(), rewriter.analysis(), rewriter.backend(), true);
  IdMap<Value, Value*> stored;
  for (Node* call : dataflow.calls()) {
    if (rewriter.analysis().whyUntouchable(*call) != Reason::None) continue;
    for (Value* weight : placement.computedWeightsOf(*call)) {
      if (stored.get(*weight) == nullptr)
        stored[*weight] = storeConstant(*weight, *call, constants, rewriter);
      if (Value* input = stored.get(*weight))
        rewriter.edits().rewire(*call, *weight, Argument::of(*input));
    }
  }
}

/// Gives each reader that XNNPACK converts a stored tensor for an input of its own, on the same
/// bytes.
void unshareConvertedTensors(Rewriter& rewriter) {
  std::set<std::pair<const Value*, const Node*>> done;
  IdMap<Value, bool> hasReader;
  IdMap<Value, bool> isConverted;
  rewriter.forEachCall([&](Node& call) {
    std::vector<Value*> operands;
    call.forEachOperand([&](Value& operand) { operands.push_back(&operand); });
    for (Value* operand : operands) {
      const Value* input = rewriter.analysis().frozenInput(*operand);
      if (input == nullptr || call.hasSubgraphs() || has(call, Trait::ReadsOnlyType) ||
          !done.emplace(input, &call).second)
        continue;
      const bool converts = convertsForReader(call, *operand);
      if (!std::exchange(hasReader[*input], true)) {
        isConverted[*input] = converts;
      } else if (converts || isConverted.get(*input)) {
        Value& copy =
            rewriter.store(*input->spec(), input->name() + "_copy",
                           rewriter.program().storedFor(*input).tensor, rewriter.sourcesOf(*input));
        rewriter.edits().rewire(call, *operand, Argument::of(copy));
        rewriter.report().changed(copy, "copied", "for " + call.name());
      }
    }
  });
}

void runLegalize(Rewriter& rewriter, const Options& options) {
  if (options.text("for").empty())
    throw usageError("needs a target", "write legalize:for=xnnpack, or pass --for");
  const Target& target = *Target::named(options.text("for"));
  if (target.isPyTorch) return void(generalizeOperators(rewriter, target));
  dropPreservedSignatures(rewriter);
  dropDerivedRanges(rewriter);
  dropGradientsOfWrittenInputs(rewriter);
  rewriter.endPhase();
  // The rules would make calls that `to_edge` has ruled out.
  if (!rewriter.program().origin.isEdge()) {
    replaceFailingCalls(rewriter, target);
    rewriter.endPhase();
    if (target.delegate.claimsLinearLayers) restoreBatchedLinearLayers(rewriter);
    rewriter.endPhase();
  }
  storeComputedWeights(rewriter, target);
  rewriter.endPhase();
  makeTensorsRowMajor(rewriter);
  rewriter.endPhase();
  if (target.delegate.convertsStoredTensors) unshareConvertedTensors(rewriter);
}

}  // namespace

Pass legalize() {
  return {
      "legalize",
      "Replace what a target cannot run",
      "`--for` runs it last. For ExecuTorch, it replaces the calls that would fail by the "
      "[rules](targets.md#what-legalize-cures) in `rules/target`. It stores the weights that "
      "layers would compute in each call, within `--max-growth`. It makes inputs and stored "
      "tensors row-major, so a result may get other strides. And a tensor that XNNPACK converts "
      "gets an input for each reader, as `{input}_copy`. It drops what only gets in the way of "
      "lowering: preserved call signatures, the ranges of derived sizes, and the mark that written "
      "state needs gradients. For PyTorch, it replaces the operators "
      "of other devices by their general forms.",
      {{"for", OptionSpec::Type::Text, Target::choices(), "", "The [target](targets.md)"}},
      runLegalize,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
