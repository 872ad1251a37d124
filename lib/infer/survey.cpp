#include "infer/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/ops/layer.h"
#include "ir/symbolic/algebra.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Effort = ProbeOptions::Effort;

/// The expressions that a result's sizes and strides are likely to be made of.
std::vector<SymInt> scopeOf(const Node& call) {
  std::vector<SymInt> scope;
  std::vector<SymInt> lessLikely;
  call.forEachOperand([&](const Value& operand) {
    if (const auto* scalar = std::get_if<ScalarType>(&operand.type()))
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

/// The largest number among the arguments, which may be a step or a bound. Still larger ones stand
/// for "no bound".
int64_t largestArgumentOf(const Node& call) {
  int64_t largest = 0;
  const auto note = [&](int64_t number) {
    if (number > INT32_MIN && number < INT32_MAX) largest = std::max(largest, std::abs(number));
  };
  for (const NamedArgument& named : call.arguments()) {
    if (const auto* number = named.argument.literal<int64_t>()) note(*number);
    std::ranges::for_each(named.argument.integers().value_or(Dims()), note);
  }
  return largest;
}

std::set<double> valuesOf(const SymExpr& expr, const std::vector<SymbolValues>& samples) {
  std::set<double> values;
  for (const SymbolValues& sample : samples) {
    const std::optional<double> value =
        toReal(evaluate(expr.parsed().root, sample).value_or(None()));
    if (value && !std::isnan(*value)) values.insert(*value);
  }
  return values;
}

bool isTooLargeToFit(const ProbeOutcome::Result& result) {
  const Tensor* tensor = result.datum.tensor();
  return tensor != nullptr &&
         std::max(tensor->geometry.numel(), tensor->geometry.span()) >= kLargestValue;
}

bool haveSameForm(const ProbeOutcome::Result& a, const ProbeOutcome::Result& b) {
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
  for (const SymbolValues& sample : space.near()) probeAt(sample, options_);
  // Without these samples, two pairs of sizes that each have to be equal would look like four sizes
  // that all have to be equal.
  for (const SymbolValues& sample : space.combinations(tiedSymbols())) probeAt(sample, options_);
  int64_t largest = largestArgumentOf(call);
  for (const SymInt& number : scope_)
    largest = std::max(largest, std::min<int64_t>(number.value, INT32_MAX));
  for (const SymbolValues& sample : space.far()) probeDistant(sample);
  for (const SymbolValues& sample : space.beyond(largest)) probeDistant(sample);
  if (example().verdict == Verdict::Known && !hasSeenEnough())
    seen_.front() = {Verdict::Unknown, "it can be tried at too few of the dynamic sizes"};
}

/// The symbols that no accepted sample changes alone, probably since each has to equal another.
std::vector<const SampleSpace::Symbol*> Survey::tiedSymbols() const {
  std::vector<const SampleSpace::Symbol*> tied;
  for (const SampleSpace::Symbol& symbol : space_.symbols()) {
    const auto changesItAlone = [&](SymbolValues sample) {
      const Literal& usual = samples_.front().at(symbol.name);
      return std::exchange(sample.at(symbol.name), usual) != usual && sample == samples_.front();
    };
    if (std::ranges::none_of(samples_, changesItAlone)) tied.push_back(&symbol);
  }
  return tied;
}

/// Probes a sample far from the example. The CPU kernel runs only if the sample is cheap.
void Survey::probeDistant(const SymbolValues& sample) {
  constexpr double kLargestRun = 1024;
  ProbeOptions options = options_;
  options.mostBytes = uint64_t{32} << 20;
  const auto isCheap = [&](const auto& symbol) {
    return symbol.second == samples_.front().at(symbol.first) ||
           toReal(symbol.second) <= kLargestRun;
  };
  if (!std::ranges::all_of(sample, isCheap)) {
    // A meta kernel may get this operator's strides wrong, so the sample counts as refused.
    if (has(call_, Trait::OwnLayout)) return tried_.push_back(sample);
    options.effort = Effort::MetaOnly;
  }
  probeAt(sample, options);
}

/// Whether the accepted samples are enough to trust a formula. Each dynamic size must have taken
/// three values, or all that were tried. It must also have gone well past any argument that may be
/// a step, since below the step a quotient looks like a constant.
bool Survey::hasSeenEnough() const {
  const bool mayStep = !has(call_, Trait::OneFormula) || isConvolution(call_) ||
                       isOneOf(call_.family(), {"aten.im2col", "aten.pixel_unshuffle"}) ||
                       contains(call_.family(), "upsample");
  const double reach = mayStep ? 3 * static_cast<double>(largestArgumentOf(call_)) : 0;
  bool isEnough = true;
  const auto judge = [&](const std::shared_ptr<const SymExpr>& expr) {
    const std::set<double> possible = expr ? valuesOf(*expr, tried_) : std::set<double>();
    if (possible.empty()) return;
    const std::set<double> seen = valuesOf(*expr, samples_);
    isEnough &= seen.size() >= std::min<size_t>(3, possible.size()) &&
                *seen.rbegin() >= std::min(reach, *possible.rbegin());
  };
  call_.forEachOperand([&](const Value& operand) {
    if (const auto* scalar = std::get_if<ScalarType>(&operand.type())) judge(scalar->expr);
    if (operand.tensorType() == nullptr) return;
    for (const SymInt& size : operand.tensorType()->sizes) judge(size.expr);
  });
  return isEnough;
}

void Survey::probeAt(const SymbolValues& sample, const ProbeOptions& options) {
  if (std::ranges::find(tried_, sample) != tried_.end()) return;
  tried_.push_back(sample);
  if (example().verdict != Verdict::Known || !assumesWhatExportDoes(sample)) return;
  ProbeOutcome seen = probe(call_, schema_, sample, options, backend_);
  if (seen.verdict != Verdict::Known || std::ranges::any_of(seen.results, isTooLargeToFit)) return;
  if (!std::ranges::equal(seen.results, example().results, haveSameForm)) {
    seen_.front() = {Verdict::Unknown,
                     "the number or rank of its results changes with the dynamic sizes"};
    return;
  }
  finder_.reset();
  samples_.push_back(sample);
  seen_.push_back(std::move(seen));
}

/// Whether the sample keeps each size of an operand, such as `s0 - 1`, at 2 or more, or else as it
/// is in the example.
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

std::optional<SymInt> Survey::formulaFor(size_t result, FunctionRef<int64_t(const Datum&)> read,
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
    if (!finder_) finder_.emplace(scope_, samples_);
    const std::vector<SymInt> formulas = finder_->find(observed);
    if (formulas.empty()) break;
    std::optional<SymbolValues> sample = tieBreaker(formulas, true);
    if (!sample) sample = tieBreaker(formulas, false);
    if (!sample) return formulas.front();
    probeAt(*sample, options_);
  }
  return std::nullopt;
}

std::optional<SymbolValues> Survey::tieBreaker(const std::vector<SymInt>& formulas,
                                               bool onlyAtSteps) const {
  if (formulas.size() == 1) return std::nullopt;
  for (int64_t distance = 1; distance <= 2 * kLargestDivisor; ++distance) {
    for (const SampleSpace::Symbol& symbol : space_.symbols()) {
      for (const int64_t value : {symbol.example + distance, symbol.example - distance}) {
        if (value < symbol.min || value > symbol.max) continue;
        SymbolValues sample = space_.with(symbol, value);
        const std::optional<int64_t> first = evaluate(formulas.front(), sample);
        const auto differs = [&](const SymInt& formula) {
          return evaluate(formula, sample) != first;
        };
        const auto stepsTo = [&](int64_t other) {
          return evaluate(formulas.front(), space_.with(symbol, other)) != first;
        };
        if (onlyAtSteps && !stepsTo(value - 1) && !stepsTo(value + 1)) continue;
        if (std::ranges::any_of(formulas, differs) &&
            std::ranges::find(tried_, sample) == tried_.end())
          return sample;
      }
    }
  }
  return std::nullopt;
}

}  // namespace pt2opt
