#include "pass/log.h"

#include <algorithm>

#include "ir/program.h"

namespace pt2opt {

Figures Figures::of(const Program& program) {
  return {program.countCalls(), program.storedBytes()};
}

void Log::addKept(const Node& node, Remark remark) {
  const auto [place, isNew] = keptAt_.try_emplace(node.id(), remarks_.size());
  (isNew ? remarks_.emplace_back() : remarks_[place->second]) = std::move(remark);
}

void Log::forget(const Node& node) {
  if (const auto entry = keptAt_.extract(node.id())) remarks_[entry.mapped()] = {};
}

bool Log::explains(const Node& node) const { return keptAt_.contains(node.id()); }

std::vector<const Remark*> Log::remarks() const {
  std::vector<const Remark*> standing;
  for (const Remark& remark : remarks_) {
    if (!remark.action.empty()) standing.push_back(&remark);
  }
  return standing;
}

bool Log::changed() const { return std::ranges::any_of(stages, &StageLog::changed); }

}  // namespace pt2opt
