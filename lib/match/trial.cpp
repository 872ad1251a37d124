#include "match/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/operators.h"
#include "check/difference.h"
#include "eval/compute.h"
#include "eval/interpreter.h"
#include "infer/samples.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "match/trial_data.h"
#include "run/numbers.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::match {
namespace {

using Fault = Draft::Fault;

/// A match of a built-in rule that takes more is tried at smaller sizes.
constexpr int64_t kQuickBytes = 8 << 20;

std::vector<double> numbersIn(const Datum& datum, Backend& backend) {
  if (datum.tensor() == nullptr) return {toReal(datum.asLiteral()).value_or(NAN)};
  const Reals reals(backend, *datum.tensor());
  return {reals.all().begin(), reals.all().end()};
}

/// The root mean square of `a - b` where both are finite. Without `b`, that of `a`.
double distance(const std::vector<double>& a, const std::vector<double>& b = {}) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double gap = a[i] - (i < b.size() ? b[i] : 0);
    if (std::isfinite(gap)) sum += gap * gap;
  }
  return a.empty() ? 0 : std::sqrt(sum / static_cast<double>(a.size()));
}

/// The index at which `b` is furthest from `a` beyond the tolerance; nothing if all are within it.
/// The tolerance is relative to the element plus the `usual` magnitude. Only finite pairs count.
std::optional<size_t> worstPlace(const std::vector<double>& a, const std::vector<double>& b,
                                 double tolerance, double usual) {
  std::optional<size_t> worst;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
    const double excess = std::abs(a[i] - b[i]) - (tolerance * (std::abs(a[i]) + usual));
    if (excess > largest) std::tie(worst, largest) = std::pair(i, excess);
  }
  return worst;
}

/// The first index at which one side has a NaN or an infinity, and the other side something else.
std::optional<size_t> firstStrayNonFinite(const std::vector<double>& a,
                                          const std::vector<double>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const bool isSame = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (!isSame && !(std::isfinite(a[i]) && std::isfinite(b[i]))) return i;
  }
  return std::nullopt;
}

std::string show(double number) {
  return std::isnan(number) ? "nan" : fmt::format("{:.6g}", number);
}

class Trial {
 public:
  Trial(const Match& match, const Draft& draft, Backend& backend, bool isBuiltIn)
      : match_(match),
        draft_(draft),
        backend_(backend),
        data_(backend, match.assumptions, sizes_),
        isBuiltIn_(isBuiltIn) {
    calls_.assign(match.calls.begin(), match.calls.end());
    calls_.insert(calls_.end(), draft.calls().begin(), draft.calls().end());
    for (const Node* call : calls_) {
      call->forEachOperand([&](const Value& operand) { addValue(operand); });
      for (const auto& result : call->results()) addValue(*result);
    }
  }

  /// A text that is equal for two trials only if they would come to the same verdict.
  std::string key() const {
    const auto numberOf = [&](const Value& value) {
      return static_cast<uint32_t>(std::ranges::find(values_, &value) - values_.begin());
    };
    std::string key = optionsAround(*match_.root).autocast.has_value() ? "autocast" : "";
    for (const Node* call : calls_) key += callKey(*call, numberOf) + ";";
    for (const Value* value : values_) key += toString(value->type()) + ";";
    for (const Value* value : draft_.values)
      key += value != nullptr ? std::to_string(numberOf(*value)) : "-";
    for (const auto& [value, least, most] : match_.assumptions)
      key += fmt::format("{} {} {};", numberOf(*value), least, most);
    return key;
  }

  std::optional<Fault> run(SampleSpace space) {
    for (const Value* value : values_) space.add(value->type());
    const SymbolValues example = space.example();
    if (isBuiltIn_ && bytesAt(example) > kQuickBytes && passesWhenSmaller(space))
      return std::nullopt;
    // A rule may depend on a size in a way that does not shrink, so only the real sizes can fail
    // it.
    sizes_ = {};
    hasCompared_ = false;
    if (bytesAt(example) > limits::kRuleTrialBytes)
      return Fault{Reason::TooLarge, "its trial would take " + formatSize(bytesAt(example))};
    return runAround(example, space, isBuiltIn_ ? kQuickBytes : limits::kRuleTrialBytes);
  }

 private:
  bool passesWhenSmaller(const SampleSpace& space) {
    SymbolValues symbols = space.example();
    for (const SampleSpace::Symbol& symbol : space.symbols())
      symbols[symbol.name] = std::min(symbol.example, std::max<int64_t>(symbol.min, 3));
    constexpr int64_t kSmallBytes = 256 << 10;
    while (bytesAt(symbols) > kSmallBytes && sizes_.shrink(calls_, values_)) {
    }
    return bytesAt(symbols) <= limits::kRuleTrialBytes && !runAround(symbols, space, 0);
  }

  /// Compares the sides at the `example` sizes, then with all dynamic sizes at their least, and
  /// then with all of them doubled. It leaves out the last two where they take over `mostBytes`.
  std::optional<Fault> runAround(const SymbolValues& example, const SampleSpace& space,
                                 int64_t mostBytes) {
    const int64_t bytes = bytesAt(example);
    // Small tensors are drawn again, or a few lucky numbers could let a wrong rule pass.
    constexpr int64_t kEnoughBytes = 16 << 10;
    constexpr int64_t kMostRounds = 32;
    const int64_t rounds =
        std::clamp<int64_t>(kEnoughBytes / std::max<int64_t>(bytes, 1), 1, kMostRounds);
    backend_.seed(0);
    for (int64_t round = 0; round < rounds; ++round) {
      if (std::optional<Fault> fault = runAt(example)) return fault;
    }
    if (!hasCompared_) return Fault{Reason::Failed, "it cannot be tried: " + lastFailure_};
    SymbolValues least = example;
    SymbolValues larger = example;
    for (const SampleSpace::Symbol& symbol : space.symbols()) {
      if (isDataDependent(symbol.name)) continue;
      least[symbol.name] = symbol.min <= 2 ? 1 : symbol.min;
      larger[symbol.name] = std::min(2 * symbol.example, symbol.max);
    }
    for (const SymbolValues& sizes : {least, larger}) {
      if (sizes == example || bytesAt(sizes) > mostBytes) continue;
      if (std::optional<Fault> fault = runAt(sizes)) return fault;
    }
    return std::nullopt;
  }

  void addValue(const Value& value) {
    if (std::ranges::count(values_, &value) != 0) return;
    values_.push_back(&value);
    const TensorType* type = value.tensorType();
    if (type != nullptr && numberKind(type->dtype) == NumberKind::Real && itemSize(type->dtype) < 4)
      isNarrow_ = true;
  }

  /// Whether `value` comes from outside both sides, so that data has to be drawn for it.
  bool isOperand(const Value& value) const {
    return std::ranges::count(calls_, value.producer()) == 0;
  }

  int64_t bytesAt(const SymbolValues& symbols) const {
    int64_t total = 0;
    for (const Value* value : values_) {
      const TensorType* type = value->tensorType();
      if (type == nullptr) continue;
      int64_t bytes = itemSize(type->dtype);
      for (const SymInt& size : type->sizes)
        bytes = saturatingMultiply(bytes, sizes_.of(evaluate(size, symbols).value_or(1)));
      total = saturatingAdd(total, bytes);
    }
    return total;
  }

  /// Computes `value` from copies of the operands, since the pattern may write to them.
  Datum computeFrom(KnownData operands, const Value& value) {
    for (auto& [operand, datum] : operands) {
      if (Tensor* tensor = datum.tensor())
        tensor->storage = snapshot(backend_, bytesIn(tensor->storage)).storage;
    }
    SmallerBackend backend(backend_, sizes_);
    return compute(value, operands, backend);
  }

  /// The magnitudes of the numbers that the calls compute with, where the usual data does not reach
  /// them. Only data of that size passes the bound of a clamp, or shows a small epsilon.
  std::set<double> ownMagnitudes() const {
    std::vector<double> numbers;
    for (const Match::Assumption& assumption : match_.assumptions)
      numbers.push_back(assumption.least);
    for (const Node* call : calls_) {
      const OperatorSchema* schema = backend_.schema(call->op());
      if (schema == nullptr || !schema->isPointwise) continue;
      for (const NamedArgument& named : call->arguments())
        numbers.push_back(call->passed(named.name).number().value_or(1));
    }
    const double most = isNarrow_ ? 1e3 : 1e12;
    std::set<double> magnitudes;
    const auto add = [&](double number) {
      const double size = std::abs(number);
      if ((size > 8 && size <= most) || (size < 0.25 && size >= 1 / most)) magnitudes.insert(size);
    };
    std::ranges::for_each(numbers, add);
    // One call may scale the data before another bounds it.
    double largest = 1;
    for (const double size : magnitudes) largest *= std::max(size, 1 / size);
    if (magnitudes.size() > 1) add(largest);
    return magnitudes;
  }

  std::optional<Fault> runAt(const SymbolValues& symbols) {
    std::vector<std::pair<Filling, double>> kinds;
    for (const Filling filling : kFillings) kinds.emplace_back(filling, 1);
    if (!isBuiltIn_) {
      for (const double magnitude : ownMagnitudes())
        kinds.emplace_back(Filling::Normal, 2 * magnitude);
      kinds.emplace_back(Filling::Nan, 1);
    }
    for (const auto& [filling, scale] : kinds) {
      for (size_t i = 0; i < draft_.values.size(); ++i) {
        if (draft_.values[i] == nullptr) continue;
        if (auto fault =
                compare(*match_.root->results()[i], *draft_.values[i], symbols, filling, scale))
          return fault;
      }
    }
    return std::nullopt;
  }

  std::optional<Fault> compare(const Value& old, const Value& value, const SymbolValues& symbols,
                               Filling filling, double scale) {
    KnownData operands;
    std::optional<Datum> expected;
    try {
      for (const Value* one : values_) {
        if (isOperand(*one)) operands[one] = data_.draw(*one, symbols, filling, scale);
      }
      expected = computeFrom(operands, old);
      const Datum actual = computeFrom(operands, value);
      hasCompared_ = true;
      return differenceOf(*expected, actual, old, operands);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      // Data that the pattern refuses, such as an index out of range, says nothing of the rule.
      lastFailure_ = error.what();
      if (!expected) return std::nullopt;
      return Fault::ofRule(Reason::Failed, fmt::format("with {}, only the replacement fails: {}",
                                                       describe(operands), lastFailure_));
    }
  }

  std::optional<Fault> differenceOf(const Datum& expected, const Datum& actual, const Value& old,
                                    const KnownData& operands) {
    const Tensor* tensor = expected.tensor();
    if (tensor != nullptr && toString(expected) != toString(actual)) {
      return Fault::ofRule(Reason::Mismatch,
                           fmt::format("with {}, the pattern gives {} and the replacement {}",
                                       describe(operands), toString(expected), toString(actual)));
    }
    const bool rounds =
        tensor != nullptr ? isInexact(tensor->dtype) : !isInteger(expected.asLiteral());
    const std::vector<double> a = numbersIn(expected, backend_);
    const std::vector<double> b = numbersIn(actual, backend_);
    const double tolerance = rounds ? roundingTolerance(isNarrow_) : 0;
    std::optional<size_t> place = worstPlace(a, b, tolerance, usualMagnitude(a));
    constexpr double kRoundings = 8;
    if (!place || (rounds && distance(a, b) <= kRoundings * distance(a, whenNudged(old, operands))))
      place = firstStrayNonFinite(a, b);
    if (!place) return std::nullopt;
    return Fault::ofRule(
        Reason::Mismatch,
        fmt::format("with {}, the pattern gives {} and the replacement {}",
                    describe(operands, tensor, *place), show(a[*place]), show(b[*place])));
  }

  /// How large the pattern's results typically are. A small tensor may happen to hold only numbers
  /// near 0, so this is at least the median of the earlier results.
  double usualMagnitude(const std::vector<double>& numbers) {
    constexpr size_t kMostRemembered = 1024;
    for (const double number : numbers) {
      if (magnitudes_.size() < kMostRemembered && std::isnormal(number))
        magnitudes_.push_back(std::abs(number));
    }
    std::ranges::sort(magnitudes_);
    return std::max(distance(numbers),
                    magnitudes_.empty() ? 0 : magnitudes_[magnitudes_.size() / 2]);
  }

  std::vector<double> whenNudged(const Value& old, const KnownData& operands) {
    KnownData nudged;
    for (const Value* value : values_) {
      if (isOperand(*value)) nudged[value] = data_.nudged(*value, operands.at(value));
    }
    return numbersIn(computeFrom(nudged, old), backend_);
  }

  /// "x: float32[2, 3] at 0.5, s = 2": what the rule's names stood for. An operand that is shaped
  /// like `result` shows its element at `place`.
  std::string describe(const KnownData& operands, const Tensor* result = nullptr,
                       size_t place = 0) {
    std::vector<std::string> parts;
    for (size_t slot = 0; slot < match_.clause->names.size(); ++slot) {
      const std::string& name = match_.clause->names[slot];
      const Bound bound = match_.names[slot].value_or(Bound{Bound::List()});
      if (bound.literal() != nullptr) parts.push_back(name + " = " + toString(*bound.literal()));
      const auto operand = operands.find(bound.value());
      if (operand == operands.end()) continue;
      const Tensor* tensor = operand->second.tensor();
      parts.push_back(name + (tensor != nullptr ? ": " : " = ") + toString(operand->second));
      const auto isReal = [](const Tensor* one) {
        return one != nullptr && numberKind(one->dtype) != NumberKind::Complex;
      };
      if (isReal(tensor) && isReal(result) && tensor->geometry.sizes == result->geometry.sizes)
        parts.back() += " at " + show(numbersIn(operand->second, backend_).at(place));
    }
    return parts.empty() ? "no operands" : join(parts, ", ");
  }

  const Match& match_;
  const Draft& draft_;
  Backend& backend_;
  SmallerSizes sizes_;
  TrialData data_;
  bool isBuiltIn_;
  /// The calls of both sides, and all values that they take or give.
  std::vector<const Node*> calls_;
  std::vector<const Value*> values_;
  /// The magnitudes of the first numbers that the pattern has given, sorted.
  std::vector<double> magnitudes_;
  /// Whether some value holds floats of under 32 bits, which get a wider tolerance.
  bool isNarrow_ = false;
  bool hasCompared_ = false;
  std::string lastFailure_;
};

}  // namespace

std::optional<Fault> Trials::judge(const Match& match, const Draft& draft) {
  Trial trial(match, draft, rewriter_.backend(), areBuiltIn_);
  const auto [entry, isNew] = verdicts_.try_emplace(trial.key());
  if (!isNew) return entry->second;
  if (!examples_) examples_ = exampleSymbols(rewriter_.program());
  return entry->second = trial.run(SampleSpace(rewriter_.program(), *examples_));
}

}  // namespace pt2opt::match
