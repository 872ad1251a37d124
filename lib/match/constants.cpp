#include "match/constants.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "analysis/operators.h"
#include "analysis/ownership.h"
#include "analysis/views.h"
#include "eval/compute.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt::match {
namespace {

/// How many calls are looked through. Longer chains are left to the folding passes.
constexpr int kMostDepth = 24;
constexpr double kUnbounded = -std::numeric_limits<double>::infinity();
/// What lies below this stands for minus infinity, and is taken to stay there in a sum.
constexpr double kMaskFloor = -1e30;

/// Whether the first argument is a tensor of floats, as in a cast of floats to integers.
bool startsFromFloats(const Node& call) {
  const TensorType* type = call.self() != nullptr ? call.self()->tensorType() : nullptr;
  return type != nullptr && isInexact(type->dtype);
}

/// The values that a constant is computed from: frozen inputs, or their stand-ins in a subgraph.
std::vector<const Value*> frozenLeavesOf(const Value& value, const Analysis& analysis) {
  std::vector<const Value*> leaves;
  std::unordered_set<const Value*> seen = {&value};
  for (std::vector pending = {&value}; !pending.empty();) {
    const Value& next = *pending.back();
    pending.pop_back();
    if (analysis.frozenInput(next) != nullptr) {
      leaves.push_back(&next);
      continue;
    }
    next.producer()->forEachOperand([&](const Value& operand) {
      if (seen.insert(&operand).second) pending.push_back(&operand);
    });
  }
  return leaves;
}

}  // namespace

/// Whether no write can change `value` before it is read. The second case is for `detach_`, which
/// export puts after every tensor literal, and which counts as a write.
bool Constants::keepsItsElements(const Value& value) const {
  return !analysis_.facts(value).isWritten || (hasOneReader(value) && ownsMemory(value, analysis_));
}

Reason Constants::whyNotConstant(const Value& value, int depth) {
  if (const std::optional<Reason> known = reasons_.get(value)) return *known;
  const Value* outer = &analysis_.outermost(value);
  Reason reason = Reason::NotConstant;
  if (outer->isStored()) {
    reason = analysis_.whyNotFrozen(*outer);
    if (reason == Reason::None && !program_.storedFor(*outer).tensor.hasValues())
      reason = Reason::NoValues;
  } else if (outer == &value && value.producer() != nullptr && depth < kMostDepth) {
    reason = whyNotComputable(*value.producer(), depth);
    if (reason == Reason::None && !keepsItsElements(value)) reason = Reason::Written;
  }
  return *(reasons_[value] = reason);
}

Reason Constants::whyNotComputable(const Node& call, int depth) {
  Reason reason = Reason::None;
  call.forEachOperand([&](const Value& operand) {
    if (reason == Reason::None) reason = whyNotConstant(operand, depth + 1);
  });
  if (reason == Reason::None) reason = analysis_.whyUntouchable(call);
  if (reason != Reason::None) return reason;
  if (call.quantization() || (!widens_ && (isDequantize(call) || widensBytes(call))))
    return Reason::Dequantize;
  const bool isPlain =
      (atenName(call) == "detach_" || analysis_.effects(call).isPure()) && !call.hasSubgraphs() &&
      !isUninitialized(call) && !givesSparse(call) && !has(call, Trait::DependsOnMachine) &&
      std::ranges::all_of(call.results(),
                          [&](const auto& one) { return analysis_.trustIn(*one) >= Trust::Sizes; });
  return isPlain ? Reason::None : Reason::NotConstant;
}

std::optional<Tensor> Constants::tensorOf(const Value& value) {
  KnownData known;
  for (const Value* leaf : frozenLeavesOf(value, analysis_))
    known[leaf] = {program_.storedFor(*analysis_.frozenInput(*leaf)).tensor};
  try {
    const Tensor tensor = compute(value, known, backend_, limits::kFoldBytes).asTensor();
    const bool isAsRecorded = tensor.hasValues() && tensor.dtype == value.tensorType()->dtype;
    return isAsRecorded ? std::optional(tensor) : std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
}

std::vector<const Value*> Constants::inputsOf(const Value& value) const {
  std::vector<const Value*> inputs = frozenLeavesOf(value, analysis_);
  for (const Value*& input : inputs) input = analysis_.frozenInput(*input);
  return inputs;
}

std::vector<const Value*> Constants::inputsBehindBounds(const Value& value) const {
  std::vector<const Value*> inputs;
  std::unordered_set<const Value*> seen = {&value};
  for (std::vector pending = {&value}; !pending.empty();) {
    const Value& next = *pending.back();
    pending.pop_back();
    // A value has a bound for each floor that was asked about.
    const bool isBounded =
        std::any_of(lowerBounds_.lower_bound({next.id(), std::nullopt}),
                    lowerBounds_.lower_bound({next.id() + 1, std::nullopt}),
                    [](const auto& entry) { return entry.second != kUnbounded; });
    if (spans_.contains(next.id())) {
      std::ranges::copy(inputsOf(next), std::back_inserter(inputs));
    } else if (isBounded && next.producer() != nullptr) {
      next.producer()->forEachOperand([&](const Value& operand) {
        if (seen.insert(&operand).second) pending.push_back(&operand);
      });
    }
  }
  return inputs;
}

std::optional<Constants::Span> Constants::spanOf(const Value& value) {
  if (value.tensorType() == nullptr || whyNotConstant(value) != Reason::None ||
      numberKind(value.tensorType()->dtype) == NumberKind::Complex)
    return std::nullopt;
  const auto [entry, isNew] = spans_.try_emplace(value.id());
  const std::optional<Tensor> tensor = isNew ? tensorOf(value) : std::nullopt;
  if (!tensor || tensor->geometry.numel() == 0) return entry->second;
  const Statistics seen = Statistics::of(backend_, *tensor);
  Span span{seen.min, seen.max};
  if (seen.negativeInfCount > 0) span.least = kUnbounded;
  if (seen.infCount > seen.negativeInfCount) span.most = -kUnbounded;
  if (seen.nanCount == 0) entry->second = span;
  return entry->second;
}

std::optional<double> Constants::onlyNumberIn(const Value& value) {
  const std::optional<Span> span = spanOf(value);
  return span && span->least == span->most ? std::optional(span->least) : std::nullopt;
}

double Constants::rounded(double number, DType dtype) {
  const Tensor wide = Tensor::fromBytes(DType::Float64, {}, bytesOf(number));
  return Reals(backend_, backend_.cast({wide}, dtype).asTensor()).all().front();
}

double Constants::leastAbove(const Value& constant, double floor) {
  double least = -kUnbounded;
  const Reals elements(backend_, tensorOf(constant).value());
  for (const double element : elements.all()) {
    if (element > floor) least = std::min(least, element);
  }
  return least;
}

double Constants::lowerBoundOf(const Value& value, std::optional<double> floor, int depth) {
  if (const auto known = lowerBounds_.find({value.id(), floor}); known != lowerBounds_.end())
    return known->second;
  const TensorType* type = value.tensorType();
  const Node* call = value.producer();
  double bound = kUnbounded;
  if (const std::optional<Span> span = spanOf(value)) {
    bound = floor ? leastAbove(value, *floor) : span->least;
  } else if (type != nullptr && call != nullptr && depth < kMostDepth && keepsItsElements(value) &&
             !call->quantization()) {
    // Integers of under 64 bits may wrap around, and so may floats that are cast to integers.
    if (numberKind(type->dtype) == NumberKind::Real)
      bound = rounded(lowerBoundOfResult(*call, floor, depth + 1), type->dtype);
    if (type->dtype == DType::Int64 && !startsFromFloats(*call))
      bound = std::floor(lowerBoundOfResult(*call, floor, depth + 1));
  }
  return lowerBounds_[{value.id(), floor}] = bound;
}

/// Derives a bound from those of the operands, for the calls that make masks and positions.
double Constants::lowerBoundOfResult(const Node& call, std::optional<double> floor, int depth) {
  const auto boundAt = [&](size_t place) {
    if (place >= call.arguments().size()) return kUnbounded;
    const Argument& argument = call.arguments()[place].argument;
    if (const Value* operand = argument.value()) return lowerBoundOf(*operand, floor, depth);
    const auto* literal = argument.as<Literal>();
    const double number = literal != nullptr ? toReal(*literal).value_or(NAN) : NAN;
    if (floor && number <= *floor) return -kUnbounded;
    return std::isnan(number) ? kUnbounded : number;
  };
  const std::string_view name = viewName(call);
  if (name == "where") return std::min(boundAt(1), boundAt(2));
  if (name == "masked_fill") return std::min(boundAt(0), boundAt(2));
  if (name == "add" && call.argument("alpha") == nullptr) {
    // An addend can lift an element from below the floor, unless that is as deep as a mask's.
    if (floor > kMaskFloor) return lowerBoundOfResult(call, std::nullopt, depth);
    return std::min(boundAt(0), boundAt(1)) == kUnbounded ? kUnbounded : boundAt(0) + boundAt(1);
  }
  if (isOneOf(name, {"full", "full_like"})) return boundAt(1);
  if (isOneOf(name, {"zeros", "zeros_like", "new_zeros"})) return 0;
  if (name == "arange" && call.argument("step") == nullptr)
    return call.argument("start") != nullptr ? boundAt(0) : 0;
  if (isOneOf(name, {"triu", "tril"})) return std::min(boundAt(0), 0.0);
  const bool picksElements = has(call, Trait::Identity, Trait::Permutes, Trait::Reshapes,
                                 Trait::MayTakeAll, Trait::Copies, Trait::Converts) ||
                             isReshaping(call, analysis_) ||
                             isOneOf(name, {"embedding", "index", "select", "repeat"});
  return picksElements ? boundAt(0) : kUnbounded;
}

}  // namespace pt2opt::match
