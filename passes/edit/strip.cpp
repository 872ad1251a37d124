// With asserts=true:
//
//   # model.py:12: return x.cos()      =>  y = aten.cos(x)
//   aten._assert_scalar(is_long, ...)
//   y = aten.cos(x)

#include <algorithm>
#include <map>

#include "analysis/checks.h"
#include "io/schema/weight_notes.h"
#include "ir/correspondence.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

void stripChecks(Rewriter& rewriter) {
  const IdMap<Node, bool> anchors = anchoringChecks(rewriter.program(), rewriter.analysis());
  rewriter.forEachCall([&](const Node& node) {
    if (anchors.get(node)) {
      rewriter.report().kept(node, Reason::Preserved);
    } else if (rewriter.analysis().effects(node).isCheck) {
      rewriter.edits().discard(node, "removed", nullptr, "a run-time check");
    }
  });
}

/// The FQNs of the tensors whose values can go, by payload. Those that share a payload go together
/// or not at all.
std::map<PayloadKey, std::vector<std::string>> strippablePayloads(Rewriter& rewriter) {
  const Program& program = rewriter.program();
  std::map<PayloadKey, std::vector<std::string>> payloads;
  for (const auto& [fqn, stored] : program.state) {
    if (stored.inStateDict && stored.tensor.hasValues() && stored.tensor.bytes() > 0)
      payloads[payloadKey(stored.tensor, true)].push_back(fqn);
  }
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored() || !input->spec()->inStateDict()) continue;
    const Stored& stored = program.storedFor(*input);
    const Reason reason = rewriter.protection().skips(*input) ? Reason::Skipped
                          : stored.pickled                    ? Reason::Opaque
                                                              : Reason::None;
    if (reason != Reason::None) rewriter.report().kept(*input, reason);
    if (reason != Reason::None || !isInCheckpoints(input->spec()->fqn, stored))
      payloads.erase(payloadKey(stored.tensor, true));
  }
  return payloads;
}

void stripWeights(Rewriter& rewriter) {
  rewriter.endPhase();
  const std::map<PayloadKey, std::vector<std::string>> payloads = strippablePayloads(rewriter);
  if (payloads.empty()) return;
  rewriter.beginEdit().hasOtherWeights = true;
  Program& program = rewriter.edits().program();
  WeightNotes notes = WeightNotes::of(program);
  notes.addTiesOf(program);
  notes.addPossibleViewsOf(program);
  for (const auto& [key, fqns] : payloads) {
    const auto isLikeFirst = [&](const std::string& fqn) {
      const Geometry& geometry = program.state.at(fqn).tensor.geometry;
      return geometry.isDense() && geometry == program.state.at(fqns.front()).tensor.geometry;
    };
    const bool needsViews = !std::ranges::all_of(fqns, isLikeFirst);
    for (const std::string& fqn : fqns) {
      Tensor& tensor = program.state.at(fqn).tensor;
      if (needsViews) notes.views[fqn] = {fqns.front(), tensor.geometry};
      // PyTorch would load a tensor without bytes on any other device as zeros, and say nothing.
      // And it makes room for the elements alone, so there can be no gaps.
      tensor.geometry = needsViews ? Geometry::contiguous(tensor.geometry.sizes)
                                   : Geometry{tensor.geometry.sizes, tensor.geometry.strides};
      tensor.storage = nullptr;
      tensor.device = {"meta"};
    }
  }
  notes.writeTo(program);
  if (!notes.folded.empty()) {
    rewriter.report().warn(
        "weights of this program were folded, so set-weights will refuse it; strip the "
        "unfolded one");
  }
}

void runStrip(Rewriter& rewriter, const Options& options) {
  forEachNode(rewriter.program().graph(), [&](Node& node) {
    if (!rewriter.protection().skips(node)) rewriter.edits().eraseMetadata(node, "stack_trace");
  });
  if (options.flag("asserts")) stripChecks(rewriter);
  if (options.flag("weights")) stripWeights(rewriter);
}

}  // namespace

Pass strip() {
  return {"strip",
          "Remove stack traces, and with them the exporter's file paths",
          "Removes each call's `stack_trace`, which can be a third of a small file. Errors then "
          "show no source line. Module stacks stay, since `unflatten` needs them.",
          {{"asserts", OptionSpec::Type::Flag, "", "false",
            "Also remove the graph's run-time checks, so that it no longer rejects the inputs that "
            "they did"},
           {"weights", OptionSpec::Type::Flag, "", "false",
            "Also drop the values of the state_dict, for `set-weights` to fill in later. Constants "
            "and non-persistent buffers stay, since no checkpoint holds them"}},
          runStrip};
}

}  // namespace pt2opt::passes
