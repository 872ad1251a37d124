#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/analysis.h"
#include "pass/budget.h"
#include "pass/module_interfaces.h"
#include "pass/runner.h"
#include "target/target.h"

namespace pt2opt {

/// What lasts from one pass of a run to the next.
struct Session {
  Session(Program& edited, const RunSettings& given);

  /// The input's own FQN, or if this run made it, those that it came from.
  Sources sourcesOf(const Value& input) const;
  /// Writes into the program's notes what the passes so far have changed.
  void updateNotes();
  /// Ends a Step with the program as it is now.
  void endStep(std::string edit = {}, Correspondence correspondence = {});

  Program& program;
  const RunSettings& settings;
  Listener nobody;
  Listener& listener;
  Log log;
  Spill spill;
  Budget budget;
  const Target* target = Target::named("aten");

  /// The analysis, and which values were unused before the pass. Both are made on demand, and
  /// dropped after a pass that changes the program.
  std::unique_ptr<Analysis> analysis;
  std::optional<IdMap<Value, bool>> wasUnused;

  /// The sources of each tensor that the run made, by its FQN. Many tensors may share one list.
  std::map<std::string, Sources, std::less<>> sources;
  /// How many names of sources were copied into the program, which is capped.
  size_t copiedSources = 0;
  /// The FQNs that the state_dict has had in this run, and those of them that were one tensor.
  std::set<std::string> weights;
  std::set<std::vector<std::string>> ties;
  /// The sources of each call and tensor that the run has replaced by something computed from them.
  std::vector<Sources> builtIn;
  /// The sources of each stored tensor that the run has replaced by an equal one.
  std::vector<Sources> merged;
  /// By FQN, the tensors that were passed to Edits::assume().
  std::map<std::string, Tensor> assumed;
  /// The names of the values that the run has erased. No new value gets one, since a later option
  /// of the same pipeline may still mean the old.
  std::vector<std::string> retiredNames;
  ModuleInterfaces interfaces;
};

}  // namespace pt2opt
