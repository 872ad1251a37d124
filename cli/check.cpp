#include "cli/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/strictness.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "eval/interpreter.h"
#include "io/schema/program_json.h"
#include "run/part_comparison.h"
#include "run/specialization.h"

namespace pt2opt::cli {
namespace {

bool lacksWeights(const Program& program) {
  return std::ranges::any_of(program.graph().inputs(), [&](const auto& input) {
    return input->isStored() && input->isUsed() && !program.storedFor(*input).pickled &&
           !program.storedFor(*input).tensor.hasValues();
  });
}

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

bool isComparable(const Correspondence& correspondence) {
  return !correspondence.hasOtherWeights && correspondence.obstacle.empty();
}

bool narrows(const Correspondence& correspondence) {
  return !correspondence.fixedSymbols.empty() || !correspondence.fixedInputs.empty();
}

/// What the user might do about a comparison that has failed.
std::string_view hintFor(const Comparison& comparison, Exactness exactness) {
  static constexpr double kCloseCosine = 0.999;
  const auto isClose = [](const Comparison::Subject& subject) {
    const Difference& difference = subject.difference;
    return difference.fault.empty() ||
           (difference.mostAbsolute > 0 && std::isfinite(difference.mostAbsolute) &&
            difference.cosine >= kCloseCosine);
  };
  if (exactness == Exactness::Lossy)
    return "give the pass real inputs= or a keep=, or allow the loss with --min-cosine";
  return exactness == Exactness::Rounding && std::ranges::all_of(comparison.subjects, isClose)
             ? "a model can blow up rounding: if errors of this size are fine, allow them with "
               "--rtol and --atol"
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
  // After an edit that cannot be compared, a last leg at least shows that the result runs.
  if (hasChanged_ || legs_.empty() ||
      (!isComparable(legs_.back().correspondence) && !isWeightless(rewritten) &&
       !hasForeignAutocast(rewritten))) {
    addLeg(rewritten);
  }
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
    if (const std::string gap = gapAt(leg); !gap.empty()) {
      terminal::warn(verdict.gaps.emplace_back(gap));
      continue;
    }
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
    terminal::warn("--check has compared nothing, since the result cannot be run here");
    return verdict;
  }
  terminal::inform(test);
  for (const Comparison::Skip& skip : total.skipped) {
    if (!skip.isUsual) terminal::warn("--check skipped " + skip.text);
  }
  warnOfNan(total);
  terminal::inform(terminal::isVerbose() ? toText(total)
                                         : figuresOf(total) + "check: " + verdictOf(total) + "\n");
  return verdict;
}

bool Check::isWeightless(const Program& program) const {
  return lacksWeights(program) && !(lacksWeights(original_) && lacksWeights(*latest_));
}

std::string Check::gapAt(const Leg& leg) const {
  const std::string obstacle =
      isWeightless(*leg.before) ? "the program has no weights there" : leg.correspondence.obstacle;
  if (obstacle.empty()) return "";
  return fmt::format("--check does not cover the step from {} to {}: {}", labelOf(*leg.before),
                     labelOf(*leg.after), obstacle);
}

Comparison Check::compare(const Leg& leg, const Tolerance& tolerance) {
  const NamedProgram before{*leg.before, labelOf(*leg.before)};
  NamedProgram after{*leg.after, labelOf(*leg.after)};
  // The copy that an edit leaves has ids of its own.
  if (copies_.empty()) after.firstNewValue = original_.graph().ids().values;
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
  const Specialization specialization(*leg.before, *leg.after, leg.correspondence, libTorch());
  return pt2opt::compare(before, after, batches, tolerance, stubs_, libTorch(),
                         isNarrowed ? &specialization : nullptr);
}

void Check::carryBatchesOver(const Leg& leg) {
  givenBefore_ = given_;
  for (Batch& batch : given_) {
    if (const auto& cut = leg.correspondence.part) {
      batch.load = [this, &leg, &cut, load = batch.load] {
        return inputsOfPart(*leg.before, *cut, load(), stubs_, libTorch());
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
