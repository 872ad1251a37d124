#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/reason.h"
#include "ir/correspondence.h"
#include "pass/bar.h"
#include "pass/pass.h"

namespace pt2opt {

class Node;
class Program;
class Value;
struct LayerErrors;
struct SearchLog;
struct Trace;

/// The FQNs of the input's tensors that something was computed from, sorted. Null for none.
using Sources = std::shared_ptr<const std::vector<std::string>>;

/// A list of sources stops growing at this length, so that a long chain of folds takes linear time.
inline constexpr size_t kMostSources = 1000;

/// The union of the lists, or just the longest if that has reached kMostSources.
Sources unite(const std::vector<Sources>& several);

/// One decision about a call or a stored tensor.
struct Remark {
  std::string pass;
  /// The name of the call, or of the tensor's input.
  std::string node;
  /// Empty for a tensor.
  std::string op;
  /// "kept", or what was done: "folded", "removed", "merged", ... It is a word for people, and no
  /// code goes by it.
  std::string action;
  /// Reason::None unless it was kept.
  Reason reason = Reason::None;
  Sources sources;
  std::string detail;
  /// Set where the usual remedy for the reason would not work in this pass.
  std::optional<std::string> ownRemedy = std::nullopt;
  /// Of the call, as Metadata::sourceLine() gives it.
  std::string sourceLine = {};

  std::string_view remedy() const {
    return ownRemedy ? std::string_view(*ownRemedy) : describe(reason).remedy;
  }
};

/// How many parameters are gone from the state_dict, by what became of them.
struct ParameterChanges {
  /// An equal tensor stands in for it, so the two can no longer be given different values.
  int64_t merged = 0;
  /// It was folded into a tensor of another name.
  int64_t renamed = 0;
  int64_t dropped = 0;
};

struct Figures {
  static Figures of(const Program& program);
  friend bool operator==(const Figures&, const Figures&) = default;

  int64_t calls = 0;
  int64_t storedBytes = 0;
};

/// One entry of a pipeline, summed over the times that it ran.
struct StageLog {
  std::string name;
  int runs = 0;
  double seconds = 0;
  bool changed = false;
  /// What it added; negative for what it removed.
  Figures change;
};

/// An edit, such as `specialize`, or the passes between two edits. Each is checked by itself.
struct Step {
  /// The program after it; null without RunSettings::keepsSteps.
  std::shared_ptr<const Program> after;
  /// The name of the pass; empty for the passes between edits.
  std::string edit = {};
  Correspondence correspondence = {};
};

/// An input or a result that is now in int8, and stands for `(integer - zeroPoint) * scale`.
struct QuantizedPort {
  bool isInput = false;
  /// Among the user inputs, or among the results.
  size_t index = 0;
  std::string name;
  double scale = 1;
  int64_t zeroPoint = 0;
};

/// What a pipeline did to one program, and why.
class Log {
 public:
  void add(Remark remark) { remarks_.push_back(std::move(remark)); }
  /// Records why a call stays, in place of any earlier reason.
  void addKept(const Node& node, Remark remark);
  /// Withdraws the reason why a call stays, once it is gone.
  void forget(const Node& node);
  /// Whether a reason for the call to stay is on record.
  bool explains(const Node& node) const;
  std::vector<const Remark*> remarks() const;

  bool changed() const;

  std::string program;
  Figures before;
  Figures after;
  std::vector<StageLog> stages;
  /// The steps up to the last edit, and whether a pass has changed the program since.
  std::vector<Step> steps;
  bool changedAfterSteps = false;
  ParameterChanges parameters;
  /// The loosest exactness among the passes that changed something.
  Exactness exactness = Exactness::Exact;
  /// What the last `trace` found; null if there was none.
  std::shared_ptr<const Trace> trace;
  /// The loosest of each demand that a pass was given. A check goes by it.
  Bar bar;
  std::vector<std::shared_ptr<const SearchLog>> searches;
  /// What the last pass that calibrated has lost along the model; null unless the listener asked.
  std::shared_ptr<const LayerErrors> layerErrors;
  std::vector<QuantizedPort> quantizedPorts;
  /// What passes say of their work as a whole, a line each.
  std::vector<std::string> notes;
  /// Whether a pass has given inputs or results floats of another width.
  bool changedDTypes = false;
  /// Whether a pass has laid a stored tensor out anew, so that results may have other strides.
  bool changedLayouts = false;
  /// Results that shared their memory with an input or with each other may now be copies.
  bool copiedResults = false;

 private:
  /// A remark that was withdrawn stays here, with an empty action.
  std::vector<Remark> remarks_;
  std::unordered_map<uint32_t, size_t> keptAt_;
};

}  // namespace pt2opt
