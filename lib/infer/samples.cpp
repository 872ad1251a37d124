#include "infer/samples.h"

#include <algorithm>
#include <bit>

#include "ir/symbolic/term.h"

namespace pt2opt {
namespace {

/// Small multiples of it stay far from overflowing.
constexpr int64_t kLargestSample = int64_t{1} << 40;

Literal valueFor(const SampleSpace::Symbol& symbol, int64_t value) {
  return symbol.name.starts_with('z') ? Literal(static_cast<double>(value)) : Literal(value);
}

}  // namespace

void SampleSpace::add(const Type& type) {
  forEachExpr(type, [&](const SymExpr& expr) {
    for (const std::string& name : expr.parsed().symbols) {
      if (std::ranges::find(symbols_, name, &Symbol::name) != symbols_.end()) continue;
      const auto recorded = program_.ranges.find(name);
      const Range range = recorded != program_.ranges.end() ? recorded->second : Range();
      const int64_t max =
          std::clamp<int64_t>(range.max.value_or(kLargestSample), 0, kLargestSample);
      const int64_t min = std::min(std::max<int64_t>(range.min.value_or(0), 2), max);
      const auto known = examples_.find(name);
      const int64_t example = known != examples_.end() ? std::get<int64_t>(known->second) : min + 2;
      symbols_.push_back({name, min, max, std::clamp(example, min, max),
                          isDataDependent(name) && range.min.value_or(-1) < 0});
    }
  });
}

SymbolValues SampleSpace::example() const {
  SymbolValues values;
  for (const Symbol& symbol : symbols_) values[symbol.name] = valueFor(symbol, symbol.example);
  return values;
}

SymbolValues SampleSpace::with(const Symbol& symbol, int64_t value) const {
  SymbolValues values = example();
  values[symbol.name] = valueFor(symbol, value);
  return values;
}

std::vector<SymbolValues> SampleSpace::near() const {
  std::vector<SymbolValues> samples = {example()};
  const auto add = [&](SymbolValues sample) {
    if (std::ranges::find(samples, sample) == samples.end()) samples.push_back(std::move(sample));
  };
  for (const Symbol& symbol : symbols_) {
    const int64_t at = symbol.example;
    for (const int64_t value : {at + 1, at + 2, at - 1, at / 2, 2 * at, 3 * at, symbol.min})
      add(with(symbol, std::clamp(value, symbol.min, symbol.max)));
    if (symbol.mayBeNegative) add(with(symbol, -2));
  }
  // Now all symbols change together. The first two rounds keep equal symbols equal, and the others
  // pull them apart.
  for (int64_t round = 0; round < 5 && symbols_.size() > 1; ++round) {
    SymbolValues sample;
    for (const Symbol& symbol : symbols_) {
      const int64_t at = symbol.example;
      const int64_t step = round + std::ssize(sample);
      const int64_t value = round == 0      ? at + 1
                            : round == 1    ? 2 * at
                            : step % 2 == 0 ? at + step
                                            : at - 1 - (step % 3);
      sample[symbol.name] = valueFor(symbol, std::clamp(value, symbol.min, symbol.max));
    }
    add(std::move(sample));
  }
  return samples;
}

std::vector<SymbolValues> SampleSpace::combinations(const std::vector<const Symbol*>& tied) const {
  std::vector<SymbolValues> samples;
  for (unsigned choice = 0; choice < (1U << tied.size()); ++choice) {
    if (std::popcount(choice) < 2) continue;
    SymbolValues& sample = samples.emplace_back(example());
    for (size_t i = 0; i < tied.size(); ++i) {
      const Symbol& symbol = *tied[i];
      if (((choice >> i) & 1) != 0)
        sample[symbol.name] = valueFor(symbol, std::min(2 * symbol.example, symbol.max));
    }
  }
  return samples;
}

std::vector<SymbolValues> SampleSpace::beyond(int64_t largest) const {
  std::vector<SymbolValues> samples;
  for (const Symbol& symbol : symbols_) {
    const int64_t step = std::max<int64_t>(symbol.example, 1);
    const int64_t multiple = ((2 * std::min(largest, kLargestSample) / step) + 4) * step;
    samples.push_back(with(symbol, std::min(multiple, symbol.max)));
  }
  return samples;
}

std::vector<SymbolValues> SampleSpace::far() const {
  std::vector<SymbolValues> samples;
  for (const int64_t times : {4, 13, 48, 157, 600, 4099, 50'000, 1'048'583}) {
    SymbolValues together;
    for (const Symbol& symbol : symbols_) {
      const int64_t multiple = std::max<int64_t>(symbol.example, 1) * times;
      for (const int64_t value : {multiple, multiple + (times / 3)})
        samples.push_back(with(symbol, std::min(value, symbol.max)));
      together[symbol.name] = valueFor(symbol, std::min(multiple, symbol.max));
    }
    samples.push_back(std::move(together));
  }
  return samples;
}

}  // namespace pt2opt
