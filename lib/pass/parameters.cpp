#include "pass/parameters.h"

#include <unordered_set>

#include "pass/rewriter.h"

namespace pt2opt {
namespace {

/// The union of lists, many of which are one and the same.
class NameSet {
 public:
  void add(const Sources& list) {
    if (!list || !lists_.insert(list.get()).second) return;
    names_.insert(list->begin(), list->end());
    mayLackSome_ |= list->size() >= kMostSources;
  }
  bool mayLackSome() const { return mayLackSome_; }
  bool contains(std::string_view name) const { return names_.contains(name); }

 private:
  std::unordered_set<const void*> lists_;
  std::unordered_set<std::string_view> names_;
  bool mayLackSome_ = false;
};

}  // namespace

ParameterRoll::ParameterRoll(const Program& program) {
  for (const Value* input : program.inputsOfKind(InputKind::Parameter))
    wasUsed_[input->spec->fqn] |= input->isUsed();
}

ParameterChanges ParameterRoll::changesIn(const Session& session) const {
  const Program& program = session.program;
  NameSet livingOn;
  NameSet merged;
  for (const auto& [fqn, sources] : session.sources) {
    if (program.state.contains(fqn)) livingOn.add(sources);
  }
  for (const Remark* remark : session.log.remarks()) {
    if (remark->op.empty() && remark->action == "merged") merged.add(remark->sources);
  }
  ParameterChanges changes;
  for (const auto& [fqn, wasUsed] : wasUsed_) {
    if (program.state.contains(fqn)) continue;
    if (merged.contains(fqn) && !livingOn.contains(fqn)) {
      ++changes.merged;
    } else if (livingOn.contains(fqn) || (wasUsed && livingOn.mayLackSome())) {
      ++changes.renamed;
    } else {
      ++changes.dropped;
    }
  }
  return changes;
}

}  // namespace pt2opt
