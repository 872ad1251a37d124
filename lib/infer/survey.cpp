#include "infer/survey.h"

#include <algorithm>

#include "infer/formulas.h"
#include "ir/sym_algebra.h"
#include "ir/traits.h"

namespace pt2opt {
namespace {

using Effort = ProbeOptions::Effort;

/// The expressions that a result's sizes and strides are likely to be made of.
std::vector<SymInt> scopeOf(const Node& call) {
  std::vector<SymInt> scope;
  std::vector<SymInt> lessLikely;
  call.forEachOperand([&](const Value& operand) {
    if (const auto* scalar = std::get_if<ScalarType>(&operand.type))
      scope.push_back({0, scalar->expr});
    if (const TensorType* type = operand.tensorType()) {
      scope.insert(scope.end(), type->sizes.begin(), type->sizes.end());
      lessLikely.insert(lessLikely.end(), type->strides.begin(), type->strides.end());
      lessLikely.push_back(type->offset);
    }
  });
  scope.insert(scope.end(), lessLikely.begin(), lessLikely.end());
  return scope;
}

/// The largest number at which the call might clamp a size. Larger ones stand for "no bound".
int64_t largestBoundIn(const Node& call) {
  int64_t largest = 0;
  const auto note = [&](int64_t number) {
    if (number > INT32_MIN && number < INT32_MAX) largest = std::max(largest, std::abs(number));
  };
  for (const NamedArgument& named : call.arguments()) {
    if (const auto* number = named.argument.literal<int64_t>()) note(*number);
    std::ranges::for_each(named.argument.integers().value_or(Dims()), note);
  }
  for (const SymInt& number : scopeOf(call)) note(number.value);
  return largest;
}

bool haveSameForm(const Sighting::Result& a, const Sighting::Result& b) {
  const Tensor* first = a.datum.tensor();
  const Tensor* second = b.datum.tensor();
  if (first == nullptr || second == nullptr)
    return first == second && a.datum.asLiteral().index() == b.datum.asLiteral().index();
  return first->dtype == second->dtype &&
         first->geometry.sizes.size() == second->geometry.sizes.size();
}

}  // namespace

Survey::Survey(const Node& call, const OperatorSchema& schema, const SampleSpace& space,
               ProbeOptions options, Backend& backend)
    : call_(call),
      schema_(schema),
      space_(space),
      options_(options),
      backend_(backend),
      tried_{space.example()},
      samples_{tried_} {
  seen_.push_back(probe(call, schema, samples_.front(), options, backend));
  if (space.symbols().empty() || example().verdict != Verdict::Known) return;
  scope_ = scopeOf(call);
  if (!example().dependsOnData()) options_.effort = Effort::OneFilling;
  for (const SymbolValues& sample : space.near()) take(sample, options_);
  // These may be too large for a real kernel, and a meta kernel must not speak for its strides.
  options.effort = Effort::MetaOnly;
  for (const SymbolValues& sample : space.beyond(largestBoundIn(call))) {
    if (!has(call, Trait::OwnLayout)) take(sample, options);
  }
  if (example().verdict == Verdict::Known && !space.isCoveredBy(samples_))
    seen_.front() = {Verdict::Unknown, "it works for too few of the dynamic sizes"};
}

void Survey::take(const SymbolValues& sample, const ProbeOptions& options) {
  if (std::ranges::find(tried_, sample) != tried_.end()) return;
  tried_.push_back(sample);
  if (example().verdict != Verdict::Known || !assumesWhatExportDoes(sample)) return;
  Sighting seen = probe(call_, schema_, sample, options, backend_);
  if (seen.verdict != Verdict::Known) return;
  if (!std::ranges::equal(seen.results, example().results, haveSameForm)) {
    seen_.front() = {Verdict::Unknown,
                     "the number or rank of its results changes with the dynamic sizes"};
    return;
  }
  samples_.push_back(sample);
  seen_.push_back(std::move(seen));
}

/// No size of an operand, such as `s0 - 1`, drops below 2.
bool Survey::assumesWhatExportDoes(const SymbolValues& sample) const {
  bool holds = true;
  call_.forEachOperand([&](const Value& operand) {
    if (operand.tensorType() == nullptr) return;
    for (const SymInt& size : operand.tensorType()->sizes)
      holds = holds && (!size.expr || evaluate(size, sample) >= 2 ||
                        evaluate(size, sample) == evaluate(size, samples_.front()));
  });
  return holds;
}

std::optional<SymInt> Survey::explain(size_t result, FunctionRef<int64_t(const Datum&)> read,
                                      const std::optional<SymInt>& guess) {
  if (space_.symbols().empty()) return SymInt{read(example().results[result].datum)};
  constexpr int kMostTieBreakers = 24;
  for (int round = 0; round < kMostTieBreakers && example().verdict == Verdict::Known; ++round) {
    Dims observed;
    bool isGuessed = guess.has_value();
    for (size_t i = 0; i < seen_.size(); ++i) {
      observed.push_back(read(seen_[i].results[result].datum));
      isGuessed = isGuessed && evaluate(*guess, samples_[i]) == observed.back();
    }
    if (isGuessed) return guess;
    const std::vector<SymInt> formulas = FormulaFinder(scope_, samples_).find(observed);
    if (formulas.empty()) break;
    const std::optional<SymbolValues> sample = tieBreaker(formulas);
    if (!sample) return formulas.front();
    take(*sample, options_);
  }
  return std::nullopt;
}

std::optional<SymbolValues> Survey::tieBreaker(const std::vector<SymInt>& formulas) const {
  if (formulas.size() == 1) return std::nullopt;
  constexpr int64_t kReach = 256;
  for (int64_t distance = 1; distance <= kReach; ++distance) {
    for (const SampleSpace::Symbol& symbol : space_.symbols()) {
      for (const int64_t value : {symbol.example + distance, symbol.example - distance}) {
        if (value < symbol.min || value > symbol.max) continue;
        const SymbolValues sample = space_.with(symbol, value);
        const auto differs = [&](const SymInt& formula) {
          return evaluate(formula, sample) != evaluate(formulas.front(), sample);
        };
        if (std::ranges::any_of(formulas, differs) &&
            std::ranges::find(tried_, sample) == tried_.end())
          return sample;
      }
    }
  }
  return std::nullopt;
}

}  // namespace pt2opt
