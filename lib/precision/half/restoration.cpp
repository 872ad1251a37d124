#include "precision/half/restoration.h"

#include <fmt/format.h>

#include "calibrate/bar_text.h"
#include "calibrate/experiments.h"
#include "calibrate/search.h"
#include "calibrate/search_log.h"
#include "precision/half/conversion.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

int64_t bytesSavedBy(const Plan& plan, const Program& program) {
  PayloadCounter counter;
  for (const auto& input : program.graph().inputs()) {
    if (input->isStored() && plan.isNarrow.get(*input)) counter.add(program.storedFor(*input));
  }
  return counter.total() / 2;
}

/// The calls that the boldest plan affects, cut into parts that go back to float32 together. A part
/// is a layer and the calls after it, up to the next layer. It is one rounding, its option 1 is
/// float32, and that costs the bytes of its weights.
class NarrowParts final : public SearchSpace {
 public:
  NarrowParts(Rewriter& rewriter, const Request& request, const Blocklist& blocklist,
              const Judging& judging)
      : rewriter_(rewriter),
        request_(request),
        blocklist_(blocklist),
        parts_(cut()),
        experiments_(rewriter, judging, parts_.size()) {}

  SearchResult search() {
    const Choices boldest(parts_.size());
    return pt2opt::search(
        *this, {boldest, scoreOf(boldest)}, experiments_.mostProbes(),
        [&](size_t done, size_t total) { rewriter_.listener().progress("search", done, total); });
  }

  std::vector<const Node*> wideCallsOf(const Choices& choices) const {
    std::vector<const Node*> calls;
    for (size_t part = 0; part < choices.size(); ++part) {
      if (choices[part] != 0) std::ranges::copy(parts_[part].calls, std::back_inserter(calls));
    }
    return calls;
  }

  Plan planFor(const Choices& choices) const {
    Blocklist own = blocklist_;
    for (const Node* call : wideCallsOf(choices)) own.keepWide(*call, {Reason::Accuracy});
    return makePlan(rewriter_.program(), rewriter_.analysis(), request_, own);
  }

  Estimate estimateOf(const Choices& choices) const override {
    Estimate estimate;
    for (size_t part = 0; part < choices.size(); ++part) {
      estimate.cost += choices[part] != 0 ? parts_[part].cost : 0;
      estimate.rounds.push_back(choices[part] == 0);
    }
    return estimate;
  }

  void avoid(size_t rounding, Choices& choices) const override { choices[rounding] = 1; }

  double sensitivityOf(size_t first, size_t end) override {
    Choices choices(parts_.size(), 1);
    std::ranges::fill(std::span(choices).first(end).subspan(first), 0);
    return experiments_.sensitivityOf(editFor(choices));
  }

  Score scoreOf(const Choices& choices) override { return experiments_.scoreOf(editFor(choices)); }

 private:
  struct Part {
    std::vector<const Node*> calls;
    double cost;
  };

  std::vector<Part> cut() const {
    // Added to each part for the time that it saves, so that one without weights is not free.
    constexpr double kCostOfPart = 65'536;
    const Program& program = rewriter_.program();
    const Plan plan = planFor({});
    std::vector<Part> parts;
    forEachNode(program.graph(), [&](const Node& call) {
      const Role role = blocklist_.roleOf(call);
      if (role == Role::View || role == Role::Neutral) return;
      int64_t bytes = 0;
      call.forEachOperand([&](const Value& operand) {
        const Value* stored =
            plan.isNarrow.get(operand) ? blocklist_.storedBehind(operand) : nullptr;
        if (stored != nullptr) bytes += program.storedFor(*stored).tensor.bytes();
      });
      if (bytes == 0 && !plan.computesNarrow.get(call)) return;
      if (bytes > 0 || role == Role::Product || parts.empty())
        parts.push_back({{}, kCostOfPart + static_cast<double>(bytes)});
      parts.back().calls.push_back(&call);
    });
    return parts;
  }

  Experiments::Edit editFor(const Choices& choices) const {
    return [this, plan = planFor(choices)](Rewriter& rewriter, const CopyMap& /*map*/) {
      convert(rewriter, plan, request_.dtype);
    };
  }

  Rewriter& rewriter_;
  const Request& request_;
  const Blocklist& blocklist_;
  std::vector<Part> parts_;
  Experiments experiments_;
};

double narrowFlopsOf(const Plan& plan, const Program& program) {
  std::vector<const Node*> calls;
  forEachNode(program.graph(), [&](const Node& call) {
    if (plan.computesNarrow.get(call)) calls.push_back(&call);
  });
  return Share::of(program, calls).flops;
}

}  // namespace

void restoreAccuracy(Rewriter& rewriter, const Request& request, const Judging& judging,
                     Blocklist& blocklist) {
  const Program& program = rewriter.program();
  NarrowParts parts(rewriter, request, blocklist, judging);
  const auto [trials, best] = parts.search();
  if (!best.score.meetsBar) {
    throw inputError(fmt::format("{} is out of reach: with all calls in float32 it has {}",
                                 toString(judging.bar), figuresFor(judging.bar, best.score)),
                     request.convertsInterface ? "leave out io=convert" : "");
  }

  const std::vector<const Node*> wide = parts.wideCallsOf(best.choices);
  SearchLog log(judging, nameOf(request.dtype), program, wide);
  for (const auto& [choices, score] : trials)
    log.trials.push_back(
        {narrowFlopsOf(parts.planFor(choices), program), score, choices == best.choices});
  const int64_t bytes =
      bytesSavedBy(parts.planFor({}), program) - bytesSavedBy(parts.planFor(best.choices), program);
  record(std::move(log),
         wide.empty()
             ? ""
             : fmt::format("{} in float32 and {}", counted(wide.size(), "call"), formatSize(bytes)),
         rewriter.report());
  for (const Node* call : wide) blocklist.keepWide(*call, {Reason::Accuracy});
}

}  // namespace pt2opt::precision
