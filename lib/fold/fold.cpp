#include "fold/fold.h"

#include "fold/budget.h"
#include "fold/compute.h"
#include "fold/symbols.h"
#include "pass/builder.h"
#include "support/text.h"
#include "target/lowering.h"

namespace pt2opt {
namespace {

Type typeOfCopy(const Value& original) {
  TensorType type = *original.tensorType();
  type.offset = {};
  type.requiresGrad = false;
  return type;
}

/// Puts the dimensions in the order in which they lie in memory. Returns the permutation that
/// undoes this.
Dims sortByStride(Geometry& geometry) {
  const Geometry old = geometry;
  Dims back(old.sizes.size());
  for (int64_t place = 0; const size_t dim : old.dimensionsByStride()) {
    geometry.sizes[place] = old.sizes[dim];
    geometry.strides[place] = old.strides[dim];
    back[dim] = place++;
  }
  return back;
}

/// Carries out a plan whose stores are computed. The plan has judged all of its edits together, so
/// they do not go through replace() one by one.
class Folder {
 public:
  Folder(Rewriter& rewriter, const FoldPolicy& policy, const Timeline& timeline,
         const FoldPlan& plan)
      : rewriter_(rewriter), policy_(policy), timeline_(timeline), plan_(plan) {}

  void apply(const Refusals& refusals) {
    for (const auto& [result, operand] : plan_.forwardings())
      rewriter_.edits().forward(*result, *operand);
    for (const FoldPlan::Store& store : plan_.stores) place(store);
    for (Timeline::Index index = 0; index < timeline_.steps().size(); ++index) {
      rewire(index);
      report(index, refusals);
    }
  }

 private:
  void place(const FoldPlan::Store& store) {
    if (const Literal* number = store.datum.literal()) {
      for (const FoldPlan::Reader& reader : store.readers)
        replacements_[reader.step].emplace(reader.slot, Argument{*number});
      return;
    }
    const Node& producer = *store.value->producer();
    Tensor tensor = store.datum.asTensor();
    const Dims back = store.isPermutedBack ? sortByStride(tensor.geometry) : Dims();
    const auto addInput = [&]() -> Value& {
      Value& added =
          rewriter_.store(specFor(store, timeline_, policy_.kind), policy_.nameFor(producer),
                          tensor, timeline_.provenanceOf(*store.value).sources);
      storedAs_[producer].push_back(&added);
      // The new input takes over the value's alias facts, so that a storage which `as_strided` can
      // see is not trimmed.
      if (!store.isCloned) rewriter_.analysis().share(*store.value, added);
      return added;
    };
    if (store.becomesContiguous) rewriter_.report().loosen(Exactness::Rounding);
    Value* shared = nullptr;
    for (const FoldPlan::Reader& reader : store.readers) {
      Node& call = *timeline_.steps()[reader.step].node;
      const bool needsOwn = convertsForReader(call, *store.value);
      if (!needsOwn && shared == nullptr) shared = &addInput();
      Value* input = &rewriter_.edits().reach(call.graph(), needsOwn ? addInput() : *shared);
      if (store.isPermutedBack)
        input = &Builder(rewriter_, call).withFallback(store.value->type()).permute(*input, back);
      replacements_[reader.step].emplace(reader.slot, Argument::of(*input));
    }
    if (!store.isCloned) return;
    Value& input = addInput();
    Value& clone =
        Builder(rewriter_, producer).withFallback(typeOfCopy(input)).call("aten.clone", {input});
    rewriter_.edits().forward(*store.value, clone);
    const AliasFacts& facts = rewriter_.analysis().facts(*store.value);
    explain(*clone.producer(), facts.isWritten ? timeline_.obstacleOfWrite(facts.writer)
                                               : Timeline::Obstacle{Reason::Returned});
  }

  void rewire(Timeline::Index index) {
    const auto replacements = replacements_.extract(index);
    if (!replacements) return;
    size_t place = 0;
    rewriter_.edits().rewire(*timeline_.steps()[index].node, [&](const Value& /*operand*/) {
      const auto found = replacements.mapped().find(place++);
      return found != replacements.mapped().end() ? std::optional(found->second) : std::nullopt;
    });
  }

  void report(Timeline::Index index, const Refusals& refusals) {
    const Timeline::Step& step = timeline_.steps()[index];
    const Node& node = *step.node;
    if (!plan_.stays(index)) {
      std::vector<std::string> fqns;
      std::vector<Sources> sources;
      for (const Value* input : storedAs_.get(node)) {
        fqns.push_back(input->spec()->fqn);
        sources.push_back(rewriter_.sourcesOf(*input));
      }
      for (const Timeline::Read& read : step.reads) {
        if (fqns.empty()) sources.push_back(timeline_.provenanceOf(*read.origin).sources);
      }
      rewriter_.edits().discard(node, "folded", unite(sources),
                                fqns.empty() ? "" : "stored as " + join(fqns, ", "));
      return;
    }
    const Timeline::Obstacle obstacle = step.isKnown() ? obstacleToStoring(index) : step.obstacle;
    const Reason reason = obstacle.reason;
    // compute-aot may have a better reason for leaving a constructor.
    if (reason == Reason::None ||
        (reason == Reason::Constructor && rewriter_.report().log().explains(node)))
      return;
    explain(node, obstacle, refusals.toCompute.get(node).detail);
  }

  void explain(const Node& node, const Timeline::Obstacle& obstacle, std::string detail = {}) {
    if (obstacle.cause != nullptr && obstacle.cause != &node)
      detail = "because of " + obstacle.cause->op();
    rewriter_.report().kept(node, obstacle.reason, std::move(detail));
  }

  Timeline::Obstacle obstacleToStoring(Timeline::Index index) const {
    const Reason reason = plan_.reasonFor(index);
    const Node& node = *timeline_.steps()[index].node;
    if ((reason != Reason::Written && reason != Reason::UnknownOperator) || node.results().empty())
      return {reason};
    return {reason, rewriter_.analysis().writerOf(*node.results().front())};
  }

  Rewriter& rewriter_;
  const FoldPolicy& policy_;
  const Timeline& timeline_;
  const FoldPlan& plan_;
  std::unordered_map<Timeline::Index, std::unordered_map<size_t, Argument>> replacements_;
  IdMap<Node, std::vector<const Value*>> storedAs_;
};

}  // namespace

void fold(Rewriter& rewriter, const FoldPolicy& policy) {
  bool hasCandidate = false;
  forEachNode(rewriter.program().graph(), [&](const Node& node) {
    hasCandidate = hasCandidate || policy.judge(node).has_value();
  });
  if (!hasCandidate) return;

  // For this many rounds the budget refuses as little as it can. See FoldBudget for what it does
  // then.
  constexpr int kCarefulRounds = 8;
  Refusals refusals;
  Computed computed;
  std::optional<Timeline> timeline;
  size_t refusedCalls = 0;
  for (int round = 0;; ++round) {
    const std::unique_ptr<Evaluator> evaluator = policy.makeEvaluator(rewriter);
    if (std::exchange(refusedCalls, refusals.refusedCalls) != refusals.refusedCalls || !timeline)
      timeline.emplace(rewriter, policy, *evaluator, refusals);
    FoldPlan plan(*timeline, rewriter.analysis(), policy, refusals);
    const FoldBudget budget(rewriter, *timeline, plan, round >= kCarefulRounds);
    if (!budget.fitsAsRecorded(refusals)) continue;
    const std::optional<SymbolValues> symbols =
        computeStores(rewriter, *evaluator, *timeline, plan, refusals, computed);
    if (!symbols || !budget.fitsAsComputed(refusals)) continue;
    Folder(rewriter, policy, *timeline, plan).apply(refusals);
    substituteSymbols(rewriter.edits(), *symbols);
    return;
  }
}

}  // namespace pt2opt
