#include "analysis/checks.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

void run(Rewriter& rewriter, const Options& options) {
  forEachNode(rewriter.program().graph(), [&](Node& node) {
    if (!rewriter.protection().skips(node)) rewriter.eraseMetadata(node, "stack_trace");
  });
  if (!options.flag("asserts")) return;
  const IdMap<Node, bool> anchors = anchoringChecks(rewriter.program(), rewriter.analysis());
  rewriter.forEachCall([&](const Node& node) {
    if (anchors.get(node)) {
      rewriter.remarkKept(node, Reason::Preserved);
    } else if (rewriter.analysis().effects(node).isCheck) {
      rewriter.discard(node, "removed", nullptr, "a run-time check");
    }
  });
}

}  // namespace

Pass strip() {
  return {"strip",
          "Remove stack traces, and with them the exporter's file paths",
          "Removes each call's `stack_trace`, which can be a third of a small file. Errors then "
          "show no source line. Module stacks stay, since `unflatten` needs them.",
          {{"asserts", OptionSpec::Type::Flag, "", "false",
            "Also remove the graph's run-time checks, so that it no longer rejects the inputs that "
            "they did"}},
          run};
}

}  // namespace pt2opt::passes
