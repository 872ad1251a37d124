#include "precision/half/restoration.h"

#include <fmt/format.h>

#include "calibrate/search.h"
#include "precision/half/plan_scorer.h"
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

/// The calls that a plan affects, cut into parts that go back to float32 together. A part is a
/// layer and the calls after it, up to the next layer. Its cost is the bytes of its weights.
struct Parts {
  Parts(const Program& program, const Plan& plan, const Blocklist& blocklist) {
    // Added to each part for the time that it saves, so that one without weights is not free.
    constexpr double kCostOfPart = 65'536;
    forEachNode(program.graph(), [&](const Node& call) {
      const Role role = blocklist.roleOf(call);
      if (role == Role::View || role == Role::Neutral) return;
      int64_t bytes = 0;
      call.forEachOperand([&](const Value& operand) {
        const Value* stored =
            plan.isNarrow.get(operand) ? blocklist.storedBehind(operand) : nullptr;
        if (stored != nullptr) bytes += program.storedFor(*stored).tensor.bytes();
      });
      if (bytes == 0 && !plan.computesNarrow.get(call)) return;
      if (bytes > 0 || role == Role::Product || calls.empty()) {
        calls.emplace_back();
        costs.push_back({0, kCostOfPart + static_cast<double>(bytes)});
      }
      calls.back().push_back(&call);
    });
  }

  /// Keeps the calls of the parts that get float32 wide, and returns their number.
  size_t restore(const Choices& choices, Blocklist& blocklist) const {
    size_t count = 0;
    for (size_t part = 0; part < calls.size(); ++part) {
      if (choices[part] == 0) continue;
      for (const Node* call : calls[part]) blocklist.keepWide(*call, {Reason::Accuracy});
      count += calls[part].size();
    }
    return count;
  }

  std::vector<std::vector<const Node*>> calls;
  /// Option 0 is 16 bits, and option 1 is float32.
  OptionCosts costs;
};

}  // namespace

void restoreAccuracy(Rewriter& rewriter, const Request& request, Calibration& calibration,
                     double leastCosine, Blocklist& blocklist) {
  // Other kernels round differently, so the search leaves them some room.
  const double allowed = 0.8 * (1 - leastCosine);
  const Program& program = rewriter.program();
  const auto planWith = [&](Blocklist own) {
    return makePlan(program, rewriter.analysis(), request, own);
  };
  const PlanScorer scorer(rewriter, calibration, request.dtype);
  const Plan boldest = planWith(blocklist);
  const double cosineBefore = scorer.cosineWith(boldest);
  if (1 - cosineBefore <= allowed) {
    return rewriter.report().note(fmt::format(
        "min-cosine={} costs nothing, as the cosine is {:.7f}", leastCosine, cosineBefore));
  }

  const Parts parts(program, boldest, blocklist);
  size_t done = 0;
  const auto lossOf = [&](const Choices& choices) {
    rewriter.listener().progress("min-cosine", done++, kMostRuns);
    Blocklist more = blocklist;
    parts.restore(choices, more);
    return 1 - scorer.cosineWith(planWith(std::move(more)));
  };
  if (const double loss = lossOf(Choices(parts.costs.size(), 1)); loss > allowed) {
    throw inputError(
        fmt::format("min-cosine={} is out of reach: with all calls in float32 it is {:.7f}",
                    leastCosine, 1 - loss),
        request.convertsInterface ? "leave out io=convert" : "");
  }
  const size_t count = parts.restore(cheapestChoices(parts.costs, allowed, lossOf), blocklist);
  const Plan chosen = planWith(blocklist);
  rewriter.listener().progress("min-cosine", kMostRuns, kMostRuns);
  rewriter.report().note(fmt::format(
      "min-cosine={} costs {} in float32 and {}, and takes the cosine from {:.7f} to {:.7f}",
      leastCosine, counted(count, "call"),
      formatSize(bytesSavedBy(boldest, program) - bytesSavedBy(chosen, program)), cosineBefore,
      scorer.cosineWith(chosen)));
}

}  // namespace pt2opt::precision
