#include "pass/session.h"

#include <algorithm>

#include "ir/copy.h"
#include "pass/parameters.h"

namespace pt2opt {
namespace {

Budget budgetFor(int64_t stored, const RunSettings& settings) {
  constexpr int64_t kLeastGrowth = int64_t{1} << 20;
  return {stored, settings.maxGrowth.value_or(std::max(kLeastGrowth, stored / 100))};
}

}  // namespace

Session::Session(Program& edited, const RunSettings& given)
    : program(edited),
      settings(given),
      listener(given.listener != nullptr ? *given.listener : nobody),
      spill(given.scratchFolder),
      budget(budgetFor(edited.storedBytes(), given)) {
  log.program = program.name;
  log.before = log.after = Figures::of(program);
  rememberWeights(*this);
}

Sources Session::sourcesOf(const Value& input) const {
  const std::string& fqn = input.spec()->fqn;
  const std::optional<std::vector<std::string>>& made = program.storedFor(input).sources;
  if (made && sources.contains(fqn)) return sources.at(fqn);
  return std::make_shared<std::vector<std::string>>(made.value_or(std::vector{fqn}));
}

void Session::updateNotes() {
  noteFateOfWeights(*this);
  interfaces.noteChanges(program);
}

void Session::endStep(std::string edit, Correspondence correspondence) {
  log.steps.push_back({settings.keepsSteps ? std::make_shared<Program>(copyOf(program)) : nullptr,
                       std::move(edit), std::move(correspondence)});
  log.changedAfterSteps = false;
}

}  // namespace pt2opt
