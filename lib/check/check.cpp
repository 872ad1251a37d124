#include "check/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/accuracy.h"
#include "check/large_sizes.h"
#include "check/part_comparison.h"
#include "check/seeded_weights.h"
#include "check/specialization.h"
#include "check/strictness.h"
#include "eval/interpreter.h"
#include "run/decoding_steps.h"

namespace pt2opt {
namespace {

bool hasForeignAutocast(const Program& program) {
  bool has = false;
  forEachNode(program.graph(), [&](const Node& node) { has |= castsForAnotherDevice(node); });
  return has;
}

bool hasEmptyInput(const Batch& batch) {
  return batch.isDoubtful && std::ranges::any_of(batch.load(), [](const Datum& input) {
           return input.tensor() != nullptr && input.tensor()->geometry.numel() == 0;
         });
}

bool narrows(const Correspondence& correspondence) {
  return !correspondence.fixedSymbols.empty() || !correspondence.fixedInputs.empty() ||
         correspondence.hasNarrowerRanges || !correspondence.copiedInputs.empty();
}

/// What the user might do about a comparison that has failed.
std::string hintFor(const Comparison& comparison, const Log& log, const CheckOptions& options) {
  constexpr double kCloseCosine = 0.999;
  const std::string flags = acceptingFlags(comparison.worst, comparison.tolerance);
  if (log.exactness == Exactness::Lossy) {
    // A pass that has searched has met its bar, but on its own batches and by itself.
    const Bar demanded = options.demands.bar();
    const std::string remedy =
        !demanded.isEmpty() && demanded != log.bar && !comparison.worst.misses(Demand::Elements)
            ? "to have quantize or mixed-precision search for that, add ':" + toString(demanded) +
                  "' to it"
        : log.bar.isEmpty() ? "give the pass real inputs= or a keep="
        : options.batches.empty()
            ? "a bar holds only for inputs like those of the search, so pass such --inputs"
            : "the bar is demanded of all passes together: give the search more inputs=";
    return remedy + (flags.empty() ? "" : ", or allow the loss with " + flags);
  }
  const bool isClose = !flags.empty() && comparison.worst.cosineAtScale >= kCloseCosine;
  return log.exactness == Exactness::Rounding && isClose
             ? "a model can blow up rounding: if errors of this size are fine, allow them with " +
                   flags
             : "";
}

/// Adds a comparison that has passed.
void addTo(Comparison& total, const Comparison& step) {
  total.calls += step.calls;
  total.ranOnOtherSeries |= step.ranOnOtherSeries;
  for (const auto& [name, difference] : step.subjects) total.note(name, difference, "");
  total.skipped.insert(total.skipped.end(), step.skipped.begin(), step.skipped.end());
  for (const auto list : {&Comparison::stubbed, &Comparison::unchecked}) {
    for (const std::string& text : step.*list) {
      if (std::ranges::count(total.*list, text) == 0) (total.*list).push_back(text);
    }
  }
}

class Checker {
 public:
  Checker(const Program& original, const CheckOptions& options)
      : options_(options),
        listener_(options.listener != nullptr ? *options.listener : nobody_),
        programs_{{original, options.label}} {}

  CheckVerdict run(const Program& rewritten, const Log& log) {
    listSteps(rewritten, log);
    for (size_t step = 0; step < edits_.size(); ++step) requireComparable(step);
    const Program& original = programs_.front().program;
    const Demands demands = options_.demands == Demands() ? Demands::of(log.bar) : options_.demands;
    Strictness chosen = strictnessFor(log.exactness, original, demands);
    chosen.tolerance.ignoresDType = log.changedDTypes;
    chosen.tolerance.ignoresAliases = log.copiedResults;
    chosen.tolerance.keepsDenseLayouts &= !log.changedLayouts;

    CheckVerdict verdict{rewritten.name, chosen.name, {chosen.tolerance}};
    given_ = inDecodingSteps(original, options_.batches);
    std::vector<Batch> batches = batchesFrom(original, given_);
    for (size_t step = 0; step < edits_.size(); ++step) {
      std::vector<Batch> before = std::exchange(batches, carriedOver(batches, step));
      if (edits_[step].hasOtherWeights) continue;
      Comparison comparison =
          compare(step, narrows(edits_[step]) ? batches : before, chosen.tolerance);
      if (!comparison.isEqual()) {
        verdict.failedProgram = programs_[step + 1].label;
        verdict.hint = hintFor(comparison, log, options_);
        verdict.comparison = std::move(comparison);
        return verdict;
      }
      addTo(verdict.comparison, comparison);
    }
    verdict.hasSeededWeights = !seeded_.empty();
    if (verdict.hasSeededWeights)
      verdict.comparison.unchecked.emplace_back(
          "the real weights, as seeded ones stood in for them");
    return verdict;
  }

 private:
  void listSteps(const Program& rewritten, const Log& log) {
    for (size_t i = 0; i < log.steps.size(); ++i) {
      const Step& step = log.steps[i];
      if (!step.after)
        throw usageError("the run has not kept its steps", "set RunSettings::keepsSteps");
      // The program may have been changed since the run, so its last copy must not stand in for it.
      const bool isLast = i + 1 == log.steps.size() && !log.changedAfterSteps &&
                          !step.correspondence.hasOtherWeights;
      programs_.push_back({isLast ? rewritten : *step.after,
                           step.edit.empty() ? "the program before " + log.steps.at(i + 1).edit
                                             : "the program after " + step.edit});
      edits_.push_back(step.correspondence);
    }
    // After new weights, a last step at least shows that the result runs.
    if (log.changedAfterSteps || edits_.empty() ||
        (edits_.back().hasOtherWeights && tensorsWithoutValues(rewritten).empty() &&
         !hasForeignAutocast(rewritten))) {
      programs_.push_back({rewritten, "the rewritten program"});
      edits_.emplace_back();
    }
  }

  void requireComparable(size_t step) const {
    const NamedProgram& before = programs_[step];
    const NamedProgram& after = programs_[step + 1];
    if (edits_[step].hasOtherWeights) return;
    std::string obstacle = edits_[step].obstacle;
    // Seeded values cannot stand in for what a pass would have computed from the real ones.
    for (const std::string& fqn : tensorsWithoutValues(after.program)) {
      if (!before.program.state.contains(fqn))
        obstacle = "the new tensor '" + fqn + "' has no values";
    }
    if (obstacle.empty()) return;
    throw inputError(
        fmt::format("cannot compare {} with {}: {}", before.label, after.label, obstacle),
        edits_[step].obstacle.empty()
            ? "run set-weights first"
            : "run that pass by itself without --check, and check the others after it");
  }

  /// `program`, or a copy with seeded weights if it has none.
  const Program& runnable(const Program& program) {
    if (tensorsWithoutValues(program).empty()) return program;
    if (!seeded_.contains(&program)) seeded_.emplace(&program, seeds_.fill(program, libTorch()));
    return seeded_.at(&program);
  }

  Comparison compare(size_t step, std::vector<Batch> batches, const Tolerance& tolerance) {
    const NamedProgram before{runnable(programs_[step].program), programs_[step].label};
    const NamedProgram after{runnable(programs_[step + 1].program), programs_[step + 1].label,
                             before.program.graph().ids().values};
    const Correspondence& edit = edits_[step];
    if (batches.empty()) batches = batchesForChecking(narrows(edit) ? after : before, listener_);
    // torchao's operator fails on an empty tensor, as it takes its zero points for missing.
    if (hasMoreCallsOf("torchao.quantize_affine", after.program, before.program) &&
        std::erase_if(batches, hasEmptyInput) > 0)
      listener_.warn("--check leaves out sizes of 0, on which torchao's operators fail");
    if (edit.part)
      return compareWithPart(before, after, *edit.part, batches, tolerance, options_.stubs,
                             libTorch());
    const Specialization specialization(before.program, after.program, edit, libTorch());
    return pt2opt::compare(before, after, batches, tolerance, options_.stubs, libTorch(),
                           narrows(edit) ? &specialization : nullptr);
  }

  /// The user's batches, made to fit the program after the step.
  std::vector<Batch> carriedOver(std::vector<Batch> batches, size_t step) {
    const Program& before = programs_[step].program;
    const Program& after = programs_[step + 1].program;
    const Correspondence& edit = edits_[step];
    for (size_t i = 0; i < batches.size(); ++i) {
      Batch& batch = batches[i];
      const GivenBatch& given = given_[i];
      if (edit.part) {
        batch.load = [this, &before, &edit, load = batch.load] {
          return inputsOfPart(runnable(before), *edit.part, load(), options_.stubs, libTorch());
        };
      } else if (narrows(edit) && step == 0 &&
                 within(given.label, given.read).size() <=
                     after.inputsOfKind(InputKind::User).size()) {
        // It was made for the program as it is now, without the inputs that are gone.
        batch = batchesFrom(after, {given}).front();
      } else if (narrows(edit)) {
        batch.load = [specialization = Specialization(before, after, edit, libTorch()),
                      earlier = batch] {
          const std::vector<Datum> inputs = earlier.load();
          return within(earlier.label, [&] { return specialization.narrowed(inputs); });
        };
      }
    }
    return batches;
  }

  const CheckOptions& options_;
  /// The batches of the options, one for each call of the program.
  std::vector<GivenBatch> given_;
  Listener nobody_;
  Listener& listener_;
  /// Step i leads from programs_[i] to programs_[i + 1], by edits_[i].
  std::vector<NamedProgram> programs_;
  std::vector<Correspondence> edits_;
  SeededWeights seeds_;
  std::map<const Program*, Program> seeded_;
};

}  // namespace

CheckVerdict check(const Program& original, const Program& rewritten, const Log& log,
                   const CheckOptions& options) {
  return Checker(original, options).run(rewritten, log);
}

std::vector<Batch> batchesForChecking(const NamedProgram& named, Listener& listener) {
  const auto warn = [&](const std::string& message) {
    listener.warn(named.label + ": " + message);
  };
  return defaultBatches(named.program, libTorch(), true, warn, largeSizes(named.program));
}

}  // namespace pt2opt
