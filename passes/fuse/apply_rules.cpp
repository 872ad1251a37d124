// With a rule that says so:
//
//   a = aten.add(x, 1)  =>  y = aten.log1p(x)
//   y = aten.log(a)

#include "match/apply.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

void runApplyRules(Rewriter& rewriter, const Options& options) {
  if (options.list("file").empty()) throw usageError("needs a file", "write apply-rules:file=F");
  match::RuleSet rules(rewriter.backend());
  for (const std::string& path : options.list("file")) {
    rewriter.listener().willRead(path);
    rules.readFile(path);
  }
  match::applyRules(rewriter, rules, {.action = "rewritten"});
  // A rule often leaves as many calls as it found, so the summary would not show this.
  if (!rewriter.changed()) {
    rewriter.report().warn(rules.rules().empty() ? "its files hold no rule"
                                                 : "no rule was applied");
  }
}

}  // namespace

Pass applyRules() {
  return {
      "apply-rules",
      "Rewrite by rules of your own, each of which is tried first",
      "Applies your [rules](rules.md) until none matches. Both sides "
      "first run on seeded data of the matched types, and if they disagree the run stops with "
      "exit 1. A rule marked `lossy` is not tried, and makes the run lossy. A match stays if a "
      "write comes between its calls, or if an alias would change. Rules that never settle are "
      "exit 2.",
      {{"file", OptionSpec::Type::List, "F", "", "A file of rules. Earlier rules are tried first"}},
      runApplyRules,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
