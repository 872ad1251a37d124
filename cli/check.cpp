#include "cli/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/strictness.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "eval/interpreter.h"
#include "io/schema/program_json.h"
#include "run/accuracy.h"
#include "run/part_comparison.h"
#include "run/specialization.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

bool hasForeignAutocast(const Program& program) {
  bool has = false;
  forEachNode(program.graph(), [&](const Node& node) { has |= castsForAnotherDevice(node); });
  return has;
}

/// torchao's operator fails on an empty tensor, as it takes its zero points for missing.
int countRefusersOfEmpty(const Program& program) {
  int count = 0;
  forEachNode(program.graph(), [&](const Node& node) {
    count += node.family() == "torchao.quantize_affine" ? 1 : 0;
  });
  return count;
}

bool hasEmptyInput(const Batch& batch) {
  return batch.isDoubtful && std::ranges::any_of(batch.load(), [](const Datum& input) {
           return input.tensor() != nullptr && input.tensor()->geometry.numel() == 0;
         });
}

bool narrows(const Correspondence& correspondence) {
  return !correspondence.fixedSymbols.empty() || !correspondence.fixedInputs.empty();
}

/// What the user might do about a comparison that has failed.
std::string hintFor(const Comparison& comparison, Exactness exactness) {
  constexpr double kCloseCosine = 0.999;
  const std::string flags = acceptingFlags(comparison.worst, comparison.tolerance);
  if (exactness == Exactness::Lossy)
    return "give the pass real inputs= or a keep=" +
           (flags.empty() ? "" : ", or allow the loss with " + flags);
  const bool isClose = !flags.empty() && comparison.worst.cosineAtScale >= kCloseCosine;
  return exactness == Exactness::Rounding && isClose
             ? "a model can blow up rounding: if errors of this size are fine, allow them with " +
                   flags
             : "";
}

/// Adds a comparison that has passed.
void addTo(Comparison& total, const Comparison& leg) {
  total.calls += leg.calls;
  total.ranOnOtherSeries |= leg.ranOnOtherSeries;
  for (const auto& [name, difference] : leg.subjects) total.note(name, difference, "");
  total.skipped.insert(total.skipped.end(), leg.skipped.begin(), leg.skipped.end());
  for (const auto list : {&Comparison::stubbed, &Comparison::unchecked}) {
    for (const std::string& text : leg.*list) {
      if (std::ranges::count(total.*list, text) == 0) (total.*list).push_back(text);
    }
  }
}

}  // namespace

void Check::beforeEdit(const Program& program, bool changed) {
  if (hasChanged_ || changed) addLeg(copies_.emplace_back(copyOf(program)));
}

void Check::afterEdit(const std::string& pass, const Program& program,
                      const Correspondence& correspondence) {
  addLeg(copies_.emplace_back(copyOf(program)), pass, correspondence);
  isInEdit_ = true;
}

void Check::afterPass(bool changed) { hasChanged_ |= !std::exchange(isInEdit_, false) && changed; }

void Check::addLeg(const Program& after, std::string edit, Correspondence correspondence) {
  legs_.push_back({latest_, &after, std::move(edit), std::move(correspondence)});
  latest_ = &after;
  hasChanged_ = false;
}

std::optional<CheckVerdict> Check::judge(const Program& rewritten, const Log& log) {
  // After new weights, a last leg at least shows that the result runs.
  if (hasChanged_ || legs_.empty() ||
      (legs_.back().correspondence.hasOtherWeights && tensorsWithoutValues(rewritten).empty() &&
       !hasForeignAutocast(rewritten))) {
    addLeg(rewritten);
  }
  within("--check", [&] {
    for (const Leg& leg : legs_) requireComparable(leg);
  });
  Strictness chosen = strictnessFor(log.exactness, original_, flags_.comparison);
  chosen.tolerance.ignoresDType = log.changedDTypes;
  const Tolerance& tolerance = chosen.tolerance;
  const std::string test = fmt::format("check: by the {} test\n", chosen.name);

  CheckVerdict verdict{rewritten.name, chosen.name, {tolerance}};
  Comparison& total = verdict.comparison;
  within("--check", [&] { given_ = batchesFrom(original_, flags_.comparison.inputs); });
  for (const Leg& leg : legs_) {
    carryBatchesOver(leg);
    if (leg.correspondence.hasOtherWeights) continue;
    const Comparison comparison = within("--check", [&] { return compare(leg, tolerance); });
    if (!comparison.isEqual()) {
      terminal::inform(test + toText(comparison), true);
      terminal::fail(fmt::format("--check: {} behaves differently, so nothing was written",
                                 labelOf(*leg.after)),
                     hintFor(comparison, log.exactness));
      return std::nullopt;
    }
    addTo(total, comparison);
  }
  if (total.calls == 0) {
    terminal::inform("check: nothing to compare, since each step is meant to change the results\n");
    return verdict;
  }
  terminal::inform(test);
  if (!seeded_.empty()) {
    terminal::inform("check: with seeded values for the weights that have none\n");
    total.unchecked.emplace_back("the real weights, as seeded ones stood in for them");
  }
  for (const Comparison::Skip& skip : total.skipped) {
    if (!skip.isUsual) terminal::warn("--check skipped " + skip.text);
  }
  warnOfNan(total);
  terminal::inform(terminal::isVerbose() ? toText(total)
                                         : figuresOf(total) + "check: " + verdictOf(total) + "\n");
  return verdict;
}

void Check::requireComparable(const Leg& leg) const {
  if (leg.correspondence.hasOtherWeights) return;
  std::string obstacle = leg.correspondence.obstacle;
  // Seeded values cannot stand in for what a pass would have computed from the real ones.
  for (const std::string& fqn : tensorsWithoutValues(*leg.after)) {
    if (!leg.before->state.contains(fqn)) obstacle = "the new tensor '" + fqn + "' has no values";
  }
  if (obstacle.empty()) return;
  throw inputError(fmt::format("cannot compare {} with {}: {}", labelOf(*leg.before),
                               labelOf(*leg.after), obstacle),
                   leg.correspondence.obstacle.empty()
                       ? "run set-weights first"
                       : "run that pass by itself without --check, and check the others after it");
}

const Program& Check::runnable(const Program& program) {
  if (tensorsWithoutValues(program).empty()) return program;
  if (!seeded_.contains(&program)) seeded_.emplace(&program, seeds_.fill(program, libTorch()));
  return seeded_.at(&program);
}

Comparison Check::compare(const Leg& leg, const Tolerance& tolerance) {
  const NamedProgram before{runnable(*leg.before), labelOf(*leg.before)};
  NamedProgram after{runnable(*leg.after), labelOf(*leg.after)};
  // A copy has ids of its own.
  if (copies_.empty() && seeded_.empty()) after.firstNewValue = original_.graph().ids().values;
  const bool isNarrowed = narrows(leg.correspondence);
  std::vector<Batch> batches = given_.empty() ? defaultBatchesOf(isNarrowed ? after : before)
                               : isNarrowed   ? given_
                                              : givenBefore_;
  if (countRefusersOfEmpty(*leg.after) > countRefusersOfEmpty(*leg.before) &&
      std::erase_if(batches, hasEmptyInput) > 0) {
    terminal::warn("--check leaves out sizes of 0, on which torchao's operators fail");
  }
  if (const auto& cut = leg.correspondence.part)
    return compareWithPart(before, after, *cut, batches, tolerance, stubs_, libTorch());
  const Specialization specialization(before.program, after.program, leg.correspondence,
                                      libTorch());
  return pt2opt::compare(before, after, batches, tolerance, stubs_, libTorch(),
                         isNarrowed ? &specialization : nullptr);
}

void Check::carryBatchesOver(const Leg& leg) {
  givenBefore_ = given_;
  for (Batch& batch : given_) {
    if (const auto& cut = leg.correspondence.part) {
      batch.load = [this, &leg, &cut, load = batch.load] {
        return inputsOfPart(runnable(*leg.before), *cut, load(), stubs_, libTorch());
      };
    } else if (narrows(leg.correspondence)) {
      // A file may have been made for the program as it is now, without the inputs that are gone.
      const bool isForResult =
          &leg == legs_.data() && within(batch.label, [&] {
                                    return readLeaves(batch.label).size();
                                  }) <= leg.after->inputsOfKind(InputKind::User).size();
      const Specialization specialization(*leg.before, *leg.after, leg.correspondence, libTorch());
      batch.load = isForResult ? batchesFrom(*leg.after, {batch.label}).front().load
                               : [specialization, earlier = batch] {
                                   const std::vector<Datum> inputs = earlier.load();
                                   return within(earlier.label,
                                                 [&] { return specialization.narrowed(inputs); });
                                 };
    }
  }
}

std::string Check::labelOf(const Program& program) const {
  if (&program == &original_) return flags_.source.paths.front();
  const auto leg = std::ranges::find(legs_, &program, &Leg::after);
  if (!leg->edit.empty()) return "the program after " + leg->edit;
  return leg + 1 == legs_.end() ? "the rewritten program" : "the program before " + leg[1].edit;
}

}  // namespace pt2opt::cli
