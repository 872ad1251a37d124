#include "pass/parameters.h"

#include <algorithm>
#include <unordered_set>

#include "io/schema/weight_notes.h"
#include "pass/session.h"

namespace pt2opt {
namespace {

/// The union of lists of sources. Many tensors share one list, which is read only once.
class NameSet {
 public:
  void add(const Sources& list) {
    if (!list || !lists_.insert(list.get()).second) return;
    names_.insert(list->begin(), list->end());
    mayLackSome_ |= list->size() >= kMostSources;
  }
  /// Whether a list was cut off at kMostSources.
  bool mayLackSome() const { return mayLackSome_; }
  bool contains(std::string_view name) const { return names_.contains(name); }

 private:
  std::unordered_set<const void*> lists_;
  std::unordered_set<std::string_view> names_;
  bool mayLackSome_ = false;
};

/// The FQNs that went into the tensors which this run made and the program still has.
NameSet sourcesOfNewTensors(const Session& session) {
  NameSet names;
  for (const auto& [fqn, sources] : session.sources) {
    if (session.program.state.contains(fqn)) names.add(sources);
  }
  return names;
}

}  // namespace

OriginalParameters::OriginalParameters(const Program& program) {
  for (const Value* input : program.inputsOfKind(InputKind::Parameter))
    wasUsed_[input->spec()->fqn] |= input->isUsed();
}

ParameterChanges OriginalParameters::changesIn(const Session& session) const {
  const Program& program = session.program;
  const NameSet inNewTensors = sourcesOfNewTensors(session);
  NameSet merged;
  for (const Sources& sources : session.merged) merged.add(sources);

  ParameterChanges changes;
  for (const auto& [fqn, wasUsed] : wasUsed_) {
    if (program.state.contains(fqn)) continue;
    if (merged.contains(fqn) && !inNewTensors.contains(fqn)) {
      ++changes.merged;
    } else if (inNewTensors.contains(fqn) || (wasUsed && inNewTensors.mayLackSome())) {
      ++changes.renamed;
    } else {
      ++changes.dropped;
    }
  }
  return changes;
}

void rememberWeights(Session& session) {
  for (const auto& [fqn, stored] : session.program.state) {
    if (isInCheckpoints(fqn, stored)) session.weights.insert(fqn);
  }
  WeightNotes notes;
  notes.addTiesOf(session.program);
  session.ties.merge(notes.ties);
}

void noteFateOfWeights(const Session& session) {
  NameSet builtIn = sourcesOfNewTensors(session);
  for (const Sources& sources : session.builtIn) builtIn.add(sources);
  std::vector<std::string> folded;
  std::ranges::copy_if(session.weights, std::back_inserter(folded),
                       [&](const std::string& fqn) { return builtIn.contains(fqn); });
  // A checkpoint lacks the other tensors, so those matter only while the program has them.
  std::map<std::string, Tensor> assumed = session.assumed;
  std::erase_if(assumed, [&](const auto& entry) {
    const std::string& fqn = entry.first;
    return session.weights.contains(fqn) ? builtIn.contains(fqn)
                                         : !session.program.state.contains(fqn);
  });
  for (const auto& [fqn, stored] : session.program.state) {
    if (!stored.inStateDict && !stored.sources && stored.tensor.hasValues() &&
        builtIn.contains(fqn))
      assumed.emplace(fqn, stored.tensor);
  }
  if (folded.empty() && assumed.empty() && session.ties.empty()) return;
  WeightNotes notes = WeightNotes::of(session.program);
  for (const auto& [fqn, tensor] : assumed) {
    if (isKnown(tensor.dtype) && !notes.assumed.contains(fqn))
      notes.assumed.emplace(fqn, WeightNotes::Checksum::of(tensor));
  }
  notes.folded.insert(folded.begin(), folded.end());
  notes.ties.insert(session.ties.begin(), session.ties.end());
  notes.writeTo(session.program);
}

}  // namespace pt2opt
