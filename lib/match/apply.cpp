#include "match/apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/ownership.h"
#include "match/layout.h"
#include "match/trial.h"

namespace pt2opt::match {
namespace {

/// "'exp', 'add' (model.py:12: return x.exp() + y)".
std::string describe(const Match& match) {
  const std::string source = match.root->metadata().sourceLine();
  std::string names;
  for (const Node* call : match.calls | std::views::reverse)
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", call->name());
  return source.empty() ? names : fmt::format("{} ({})", names, source);
}

/// Applies a rule to a match: drafts the replacement, runs the trial, fits the layout of the new
/// results, and replaces the root. If any step fails, the draft is taken out again.
class Applier {
 public:
  Applier(Rewriter& rewriter, const Policy& policy)
      : rewriter_(rewriter), policy_(policy), trials_(rewriter, policy.isBuiltIn) {}

  Outcome apply(const Rule& rule, Match& match, Constants& constants) {
    // Asked first, since the new calls will be further users of the operands.
    const bool ownsResults = std::ranges::all_of(match.root->results(), [&](const auto& result) {
      return ownsMemory(*result, rewriter_.analysis());
    });
    Draft draft(rewriter_, match, constants);
    std::optional<Draft::Fault> fault = draft.build(rule);
    if (!fault && readsWrittenResult(draft, match)) return {Reason::Written};
    if (!fault && !rule.isLossy) fault = trials_.judge(match, draft);
    return fault ? refuse(rule, match, *fault) : replace(rule, match, draft, ownsResults);
  }

 private:
  /// Whether the replacement reads a result from inside a match that has an in-place call. That
  /// call might then have to stay, and would overwrite an operand before the replacement reads it.
  bool readsWrittenResult(const Draft& draft, const Match& match) const {
    const auto writes = [&](const Node* call) {
      return !rewriter_.analysis().effects(*call).writes.empty();
    };
    bool readsInner = false;
    const auto note = [&](const Value& value) {
      readsInner |= value.producer() != nullptr && match.contains(*value.producer());
    };
    for (const Node* call : draft.calls()) call->forEachOperand(note);
    for (const Value* value : draft.values) {
      if (value != nullptr) note(*value);
    }
    return readsInner && std::any_of(match.calls.begin() + 1, match.calls.end(), writes);
  }

  Outcome refuse(const Rule& rule, const Match& match, const Draft::Fault& fault) {
    const Clause& pattern = rule.pattern;
    if (policy_.isBuiltIn) return {fault.reason, fault.cause};
    if (fault.provesRuleWrong) {
      throw Error(ErrorKind::Differs,
                  fmt::format("{}: rule {} is wrong for {}", pattern.position.describe(),
                              pattern.name, describe(match)),
                  fault.cause);
    }
    if (warned_.insert(&rule).second) {
      rewriter_.listener().warn(fmt::format("{}: rule {} is not applied to '{}': {}",
                                            pattern.position.describe(), pattern.name,
                                            match.root->name(), fault.cause));
    }
    return {fault.reason, fault.cause};
  }

  Outcome replace(const Rule& rule, const Match& match, Draft& draft, bool ownsResults) {
    const Analysis& analysis = rewriter_.analysis();
    std::vector<LayoutFit> layouts;
    bool isOwned = ownsResults;
    bool isWritten = false;
    for (size_t i = 0; i < draft.values.size(); ++i) {
      const Value& result = *match.root->results()[i];
      Value*& value = draft.values[i];
      LayoutFit& layout = layouts.emplace_back(rewriter_, match, result);
      if (value == nullptr && result.isUsed())
        return {Reason::SharedArgument, fmt::format("'{}' is used too", result.name())};
      if (value == nullptr) continue;
      value = layout.fit(*value, draft, policy_.mayCopy);
      if (value == nullptr) return {Reason::Layout, "its users need the strides that it has"};
      isOwned = isOwned && isNew(*value, draft) && std::ranges::count(draft.values, value) == 1;
      isWritten |= analysis.facts(result).isWritten || analysis.facts(*value).isWritten;
    }
    if (isWritten && !isOwned) return {Reason::Written, "an alias would change"};
    const Reason reason = rewriter_.replace(*match.root, draft.values,
                                            {.action = policy_.action,
                                             .detail = "by rule " + rule.pattern.name,
                                             .ownsMemory = isOwned,
                                             .mayChangeStrides = true});
    if (reason != Reason::None) return {reason, "an alias would change"};
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (draft.values[i] != nullptr) layouts[i].renewTypes(*draft.values[i]);
    }
    if (rule.isLossy) rewriter_.report().loosen(Exactness::Lossy);
    return {.created = draft.keep()};
  }

  /// Whether a call of the draft gives `value`, in memory of its own, and nothing reads it yet.
  bool isNew(const Value& value, const Draft& draft) const {
    return !value.isUsed() && std::ranges::count(draft.calls(), value.producer()) != 0 &&
           ownsMemory(value, rewriter_.analysis());
  }

  Rewriter& rewriter_;
  const Policy& policy_;
  Trials trials_;
  std::set<const Rule*> warned_;
};

}  // namespace

void applyRules(Rewriter& rewriter, const RuleSet& rules, const Policy& policy) {
  rewriter.report().advise(Reason::SharedArgument, "");
  if (!policy.isBuiltIn)
    rewriter.report().advise(Reason::TooLarge, "mark the rule `lossy`, to skip its trial");
  Applier applier(rewriter, policy);
  std::vector<Rewrite> rewrites;
  for (const Rule& rule : rules.rules()) {
    rewrites.push_back({&rule.pattern, [&applier, &rule](Match& match, Constants& constants) {
                          return applier.apply(rule, match, constants);
                        }});
    if (!policy.needsRewriting) continue;
    rewrites.back().isCandidate = [&](const Match& match, Constants& /*constants*/) {
      return std::ranges::any_of(match.calls,
                                 [&](const Node* call) { return policy.needsRewriting(*call); });
    };
  }
  rewriteUntilSettled(rewriter, rewrites);
}

}  // namespace pt2opt::match
