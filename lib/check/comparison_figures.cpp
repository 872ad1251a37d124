// How a comparison gathers the figures of its calls.

#include <fmt/format.h>

#include <algorithm>

#include "check/accuracy.h"
#include "check/comparison.h"

namespace pt2opt {

void Comparison::note(const std::string& name, Difference difference, const std::string& place) {
  const auto [entry, isNew] = subjectAt.try_emplace(name, subjects.size());
  if (isNew) subjects.push_back({name});
  if (difference.totals.numbers > 0) pool[name].add(difference.totals);
  difference.totals = {};
  worst.include(difference);
  if (!difference.fault.empty() && isEqual()) failedOn = place;
  if (!isAside || (!difference.fault.empty() && failedOn == place))
    subjects[entry->second].difference.include(difference);
}

void Comparison::judgePool(const std::string& place) {
  // A handful of numbers may happen to be near 0, so their error is held against their usual size.
  constexpr int64_t kHandful = 16;
  for (auto& [name, totals] : std::exchange(pool, {})) {
    const auto numbers = static_cast<long double>(totals.numbers);
    const long double usual = usualSquares.try_emplace(name, totals.signal / numbers).first->second;
    if (totals.numbers <= kHandful) totals.signal = std::max(totals.signal, usual * numbers);
    note(name, judge(totals, tolerance, name.starts_with("output ")), place);
  }
}

void Comparison::endBatch(const std::vector<Batch>& batches, size_t index) {
  const Batch& batch = batches[index];
  if (!batch.isGenerated && index + 1 < batches.size() && !batches[index + 1].isGenerated) return;
  for (auto& [name, totals] : pool) {
    if (batch.hasRandomIds) totals.byRow.clear();
  }
  judgePool(batch.isGenerated || index == 0 ? "the calls on " + batch.label
                                            : fmt::format("the {} batches together", index + 1));
}

}  // namespace pt2opt
