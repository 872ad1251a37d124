#include "pass/log.h"

#include <algorithm>
#include <iterator>

#include "ir/program.h"

namespace pt2opt {

Sources unite(const std::vector<Sources>& several) {
  const auto sizeOf = [](const Sources& sources) { return sources ? sources->size() : 0; };
  if (several.empty()) return nullptr;
  const Sources& largest = *std::ranges::max_element(several, {}, sizeOf);
  if (sizeOf(largest) >= kMostSources) return largest;
  std::vector<std::string> all;
  for (const Sources& sources : several) {
    if (!sources || sources == largest) continue;
    std::ranges::copy_if(*sources, std::back_inserter(all), [&](const std::string& fqn) {
      return !std::ranges::binary_search(*largest, fqn);
    });
  }
  if (all.empty()) return largest;
  all.insert(all.end(), largest->begin(), largest->end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return std::make_shared<std::vector<std::string>>(std::move(all));
}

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
