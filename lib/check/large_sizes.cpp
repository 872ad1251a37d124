#include "check/large_sizes.h"

#include <algorithm>

#include "ir/symbolic/symbols.h"
#include "measure/cost.h"
#include "measure/example.h"
#include "run/signature.h"
#include "support/limits.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

/// The bytes of the largest matrix of attention scores, which shows in no type.
int64_t scoreBytes(const Program& program, const Example& example) {
  int64_t most = 0;
  forEachNode(program.graph(), [&](const Node& call) {
    const Value* query = call.passed("query").value();
    const Value* key = call.passed("key").value();
    const auto queries = query != nullptr ? example.geometryOf(*query) : std::nullopt;
    const auto keys = key != nullptr ? example.geometryOf(*key) : std::nullopt;
    if (!queries || !keys || queries->numel() == 0 || queries->sizes.empty() ||
        keys->sizes.size() < 2)
      return;
    const int64_t scores = saturatingMultiply(queries->numel() / queries->sizes.back(),
                                              keys->sizes[keys->sizes.size() - 2]);
    most = std::max(most, saturatingMultiply(scores, itemSize(DType::Float32)));
  });
  return most;
}

bool isAffordable(const Program& program, const SymbolValues& symbols, int64_t size) {
  const Example example(symbols);
  const Cost cost = Cost::of(program, example);
  int64_t allocated = 0;
  for (const auto& [op, part] : cost.operators)
    allocated = saturatingAdd(allocated, part.resultBytes);
  const int64_t held = saturatingAdd(cost.inputBytes, cost.peakActivationBytes);
  // Work that cannot be counted may be quadratic.
  constexpr int64_t kMostUncountedSize = 512;
  return cost.flops <= limits::kLargeBatchFlops && allocated <= limits::kLargeBatchAllocatedBytes &&
         std::max(held, scoreBytes(program, example)) <= limits::kLargeBatchPeakBytes &&
         (cost.uncounted.empty() || size <= kMostUncountedSize);
}

/// Multiples of the example's size, which keep whatever it is divisible by, and then the bound.
std::vector<int64_t> candidatesFor(int64_t size, const Range& range) {
  const int64_t most = std::min(range.max.value_or(limits::kLargeBatchSize), kHuge / 4);
  std::vector<int64_t> sizes;
  for (int64_t next = 4 * std::max<int64_t>(size, 1); next <= most; next *= 2)
    sizes.push_back(next);
  if (range.max && most > (2 * size) + 1 && (sizes.empty() || sizes.back() != most))
    sizes.push_back(most);
  return sizes;
}

}  // namespace

std::vector<SymbolValues> largeSizes(const Program& program) {
  constexpr size_t kMostBatches = 4;
  const SymbolValues example = exampleSymbols(program);
  std::vector<SymbolValues> settings;
  for (const auto& [symbol, value] : example) {
    const auto with = [&](int64_t size) {
      SymbolValues symbols = example;
      symbols[symbol] = size;
      return symbols;
    };
    const auto range = program.ranges.find(symbol);
    std::vector<int64_t> sizes = candidatesFor(
        std::get<int64_t>(value), range != program.ranges.end() ? range->second : Range());
    std::erase_if(sizes, [&](int64_t size) { return !acceptsSizes(program, with(size)); });
    const auto tooLarge = std::ranges::partition_point(
        sizes, [&](int64_t size) { return isAffordable(program, with(size), size); });
    if (tooLarge != sizes.begin()) settings.push_back(with(*std::prev(tooLarge)));
    if (settings.size() == kMostBatches) break;
  }
  return settings;
}

}  // namespace pt2opt
