#include "match/driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "analysis/checks.h"
#include "analysis/ownership.h"
#include "ir/merged_calls.h"
#include "ir/ops/higher_order.h"
#include "match/matcher.h"
#include "match/write_order.h"
#include "support/text.h"

namespace pt2opt::match {
namespace {

/// The rewrites by the operator at which they end, so that a call meets only those that may fit.
class Index {
 public:
  explicit Index(const std::vector<Rewrite>& rewrites) {
    for (const Rewrite& rewrite : rewrites) {
      for (const std::string* op : rootsOf(*rewrite.clause)) {
        std::vector<const Rewrite*>& list = op != nullptr ? byOperator_[*op] : anywhere_;
        if (list.empty() || list.back() != &rewrite) list.push_back(&rewrite);
      }
    }
  }

  /// The rewrites whose root may be `call`, in the order in which they were given.
  std::vector<const Rewrite*> at(const Node& call) const {
    std::vector<const Rewrite*> found = anywhere_;
    const auto add = [&](const std::string& op) {
      if (const auto entry = byOperator_.find(op); entry != byOperator_.end())
        found.insert(found.end(), entry->second.begin(), entry->second.end());
    };
    add(call.op());
    if (namesInPlaceForm(call.family())) add(functionalOp(call));
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    return found;
  }

 private:
  std::unordered_map<std::string, std::vector<const Rewrite*>> byOperator_;
  std::vector<const Rewrite*> anywhere_;
};

/// The error for rules that loop. It names those among the last of `applied`, which is in order.
Error neverSettles(const std::vector<const Clause*>& applied, const std::string& where) {
  constexpr size_t kRecent = 64;
  std::vector<const Clause*> recent;
  std::vector<std::string> names;
  for (const Clause* clause : applied | std::views::reverse | std::views::take(kRecent)) {
    if (std::ranges::count(recent, clause) == 0) recent.push_back(clause);
  }
  std::ranges::sort(recent, {}, [](const Clause* clause) { return clause->position.offset; });
  for (const Clause* clause : recent)
    names.push_back(fmt::format("{} ({})", clause->name, clause->position.describe()));
  return usageError(
      fmt::format("{} {} never {}: {} again and again at '{}'", names.size() > 1 ? "rules" : "rule",
                  join(names, " and "), names.size() > 1 ? "settle" : "settles",
                  names.size() > 1 ? "they apply" : "it applies", where),
      "a replacement matches a pattern again: add a `where` that tells the two apart");
}

/// One walk over the program, with one analysis.
class Round {
 public:
  Round(Rewriter& rewriter, const Index& index)
      : rewriter_(rewriter),
        index_(index),
        analysis_(rewriter.analysis()),
        constants_(rewriter.program(), analysis_, rewriter.backend()),
        writes_(rewriter.program(), analysis_),
        anchors_(anchoringChecks(rewriter.program(), analysis_)) {}

  void walk(Graph& graph) {
    for (Node& node : graph.nodes()) {
      if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
        for (Graph* body : call->bodies) walk(*body);
      } else {
        settle(node);
      }
    }
  }

  std::vector<const Clause*> applied;
  /// The name of the last call of the program that was rewritten.
  std::string lastPlace;

 private:
  /// Rewrites the call, then the new calls of that rewrite, and so on until nothing matches.
  void settle(Node& first) {
    const size_t start = applied.size();
    for (std::vector pending = {&first}; !pending.empty();) {
      Node& call = *pending.back();
      pending.pop_back();
      for (Node* created : rewrite(call) | std::views::reverse) {
        writes_.add(*created, first);
        pending.push_back(created);
      }
      if (applied.size() - start > mostRewrites_) throw neverSettles(applied, first.name());
    }
    if (applied.size() > start) lastPlace = first.name();
  }

  /// Applies the first rewrite that fits at `root`, and returns its new calls. If some have matched
  /// but none could be applied, `root` gets a remark.
  std::vector<Node*> rewrite(Node& root) {
    std::optional<Outcome> left;
    for (const Rewrite* rewrite : index_.at(root)) {
      const Clause& clause = *rewrite->clause;
      const auto leave = [&](Reason reason, const std::string& detail) {
        // Keep the first reason, but prefer that of a match whose conditions have held.
        if (!left || (left->reason == Reason::Condition && reason != Reason::Condition))
          left = {reason, detail.empty() ? clause.name : clause.name + ": " + detail};
      };
      Outcome outcome;
      const auto accept = [&](Match& match) {
        if (rewrite->isCandidate && !rewrite->isCandidate(match, constants_)) return false;
        outcome = apply(*rewrite, match);
        if (outcome.reason != Reason::None) leave(outcome.reason, outcome.detail);
        return outcome.reason == Reason::None;
      };
      const auto onUnmet = [&](const Condition& condition) {
        leave(Reason::Condition, fmt::format("it needs `{}`", condition.text));
      };
      if (!search(clause, root, analysis_, constants_, {accept, onUnmet})) continue;
      applied.push_back(&clause);
      return outcome.created;
    }
    if (left) rewriter_.report().kept(root, left->reason, left->detail);
    return {};
  }

  Outcome apply(const Rewrite& rewrite, Match& match) {
    const std::vector<const Node*> needless = needlessWithoutRoot(match);
    for (const Node* call : match.calls) {
      const Reason reason = whyNotMovable(*call, std::ranges::count(needless, call) != 0);
      if (reason != Reason::None) return {reason, fmt::format("at '{}'", call->name())};
    }
    if (const Node* writer = writes_.writerWithin(match))
      return {Reason::Written, fmt::format("'{}' writes between its calls", writer->name())};
    Outcome outcome;
    writes_.follow(match, [&] { outcome = rewrite.apply(match, constants_); });
    if (outcome.reason != Reason::None) return outcome;
    for (const Match::Assumption& assumption : match.assumptions) {
      for (const Value* input : constants_.inputsBehindBounds(*assumption.value))
        rewriter_.edits().assume(*input);
    }
    noteModules(outcome.created, needless);
    // The sweeper removes unused pure calls by itself, but not in-place calls and checks.
    for (const Node* call : needless) {
      if (call != match.root && !analysis_.effects(*call).isPure())
        rewriter_.edits().discard(*call, "removed", nullptr, "unused");
    }
    return outcome;
  }

  /// Notes in the new calls the modules whose work they have taken over. A view does no work.
  void noteModules(const std::vector<Node*>& created, std::vector<const Node*> replaced) const {
    std::erase_if(replaced, [&, root = replaced.front()](const Node* call) {
      const Effects& effects = analysis_.effects(*call);
      return call != root && (effects.isView() || effects.isCheck);
    });
    std::ranges::reverse(replaced);
    for (Node* call : created) noteMerged(rewriter_.edits().metadata(*call), replaced);
  }

  /// Why `call` cannot be computed where the root stands instead. An in-place call can, provided
  /// that it goes away with the root and only its own result shows its write.
  Reason whyNotMovable(const Node& call, bool isNeedless) const {
    if (const Reason reason = analysis_.whyUntouchable(call); reason != Reason::None) return reason;
    const Effects& effects = analysis_.effects(call);
    if (effects.isPure() || (isNeedless && actsAsFunction(call, analysis_))) return Reason::None;
    return effects.isCheck ? Reason::Effect : effects.whyNeeded();
  }

  /// The calls that nothing needs once the root is replaced: the root, the matched calls that only
  /// lead to it, and the checks of their results' types.
  std::vector<const Node*> needlessWithoutRoot(const Match& match) const {
    std::vector<const Node*> needless = {match.root};
    const auto isIn = [&](const Node* call) { return std::ranges::count(needless, call) != 0; };
    for (size_t known = 0; std::exchange(known, needless.size()) < needless.size();) {
      for (const Node* call : match.calls) {
        if (isIn(call)) continue;
        std::vector<const Node*> users;
        for (const auto& result : call->results()) {
          for (const Use& use : result->uses()) {
            if (!isIn(use.user())) users.push_back(use.user());
            if (!users.empty() && !isNeedlessCheck(users.back())) break;
          }
        }
        if (!std::ranges::all_of(users, [&](const Node* user) { return isNeedlessCheck(user); }))
          continue;
        needless.push_back(call);
        needless.insert(needless.end(), users.begin(), users.end());
      }
    }
    return needless;
  }

  /// Whether `call` checks a type, is sure to pass, and may be removed.
  bool isNeedlessCheck(const Node* call) const {
    return call != nullptr && has(*call, Trait::ChecksType) && !anchors_.get(*call) &&
           analysis_.whyUntouchable(*call) == Reason::None && passesTypeCheck(*call, analysis_);
  }

  Rewriter& rewriter_;
  const Index& index_;
  Analysis& analysis_;
  Constants constants_;
  WriteOrder writes_;
  IdMap<Node, bool> anchors_;
  /// The limit for one settle(). It lets rules move a call past all others, one step at a time.
  size_t mostRewrites_ = 256 + rewriter_.program().countCalls();
};

}  // namespace

void rewriteUntilSettled(Rewriter& rewriter, const std::vector<Rewrite>& rewrites) {
  // Replaced calls are erased only between rounds. Until then they count as users, and may block a
  // match that a later round finds.
  // A round that leaves fewer calls than any before it does not count, since that has to end.
  constexpr int kMostRounds = 64;
  const Index index(rewrites);
  int64_t fewest = INT64_MAX;
  for (int count = 0;;) {
    {
      const int64_t calls = rewriter.program().countCalls();
      if (std::exchange(fewest, std::min(fewest, calls)) <= calls) ++count;
      Round round(rewriter, index);
      round.walk(rewriter.program().graph());
      if (round.applied.empty()) return;
      if (count == kMostRounds) throw neverSettles(round.applied, round.lastPlace);
    }
    rewriter.endPhase();
  }
}

void rewriteUntilSettled(Rewriter& rewriter, const Pattern& pattern, Rewrite rewrite) {
  std::vector<Rewrite> rewrites;
  for (const Clause& clause : pattern.clauses) {
    rewrite.clause = &clause;
    rewrites.push_back(rewrite);
  }
  rewriteUntilSettled(rewriter, rewrites);
}

}  // namespace pt2opt::match
