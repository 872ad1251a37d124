#include "measure/suspect.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "ir/straight_line.h"

namespace pt2opt {

Suspect::Suspect(const Node& call, const CallOptions& options, Backend& backend)
    : call_(call),
      options_(options),
      backend_(backend),
      schema_(backend.schema(call.op())),
      writes_(schema_ != nullptr &&
              std::ranges::any_of(schema_->parameters, &OperatorSchema::Parameter::isWritten)) {}

void Suspect::addOperand(const Value& operand, const Datum& datum, const Taint& taint) {
  operands_.emplace(&operand, Operand{safeFromWrites(datum), taint});
}

Datum Suspect::safeFromWrites(const Datum& datum) {
  return writes_ && datum.tensor() != nullptr ? Datum{snapshot(backend_, *datum.tensor())} : datum;
}

bool Suspect::givesView(const Datum& result) const {
  return result.tensor() != nullptr && std::ranges::any_of(operands_, [&](const auto& entry) {
           const Tensor* operand = entry.second.datum.tensor();
           return operand != nullptr && operand->storage == result.tensor()->storage;
         });
}

std::vector<Suspect::Lead> Suspect::findLeads(const std::vector<Culprit>& culprits) {
  std::set<Lead> leads;
  for (auto& [value, operand] : operands_) {
    if (operand.taint == Taint()) continue;
    // The taint is that of the storage, of which a view may show only a clean part.
    const NonFiniteCounts counts = countsIn(operand.datum, backend_);
    for (const NonFinite kind : kNonFinites) {
      std::optional<size_t>& culprit = operand.taint[kind];
      if (counts[kind] == 0) culprit.reset();
      if (culprit) leads.insert({culprits[*culprit].cause == Culprit::Cause::Mask, kind, *culprit});
    }
  }
  return {leads.begin(), leads.end()};
}

Taint Suspect::inherit(const Value* result, const NonFiniteCounts& counts,
                       const std::vector<Culprit>& culprits) {
  constexpr size_t kMostTried = 8;
  const std::vector<Lead> leads = findLeads(culprits);
  if (leads.empty()) return {};
  // Once a NaN has spread, nearly every call just passes it on, which needs no trial.
  if (leads.size() == 1 && leads[0].kind == NotANumber &&
      counts[PositiveInfinity] + counts[NegativeInfinity] == 0)
    return {leads[0].culprit};

  const auto tryWith = [&](std::optional<size_t> kept) {
    return tryAgain(result, [&](const Operand& operand) { return cleaned(operand, kept); });
  };
  // The infinities of a mask are intended, so a call that turns them into NaN is itself to blame.
  const auto mayCause = [](const Lead& lead, NonFinite kind) {
    return kind != NotANumber || !lead.isMask;
  };
  // What the call makes by itself, from clean operands. A lead is guilty if it adds to that.
  const std::optional<NonFiniteCounts> own = tryWith(std::nullopt);
  Taint found;
  for (const Lead& lead : leads | std::views::take(own ? kMostTried : 0)) {
    const NonFiniteCounts with = tryWith(lead.culprit).value_or(*own);
    for (const NonFinite kind : kNonFinites) {
      if (!found[kind] && with[kind] > (*own)[kind] && mayCause(lead, kind))
        found[kind] = lead.culprit;
    }
  }
  // A kind that is still unexplained took two culprits together, as inf - inf may, or could not be
  // tried. The likeliest lead gets the blame.
  for (const NonFinite kind : kNonFinites) {
    const auto lead = std::ranges::find_if(leads, [&](const Lead& one) {
      return (one.kind == kind || kind == NotANumber) && mayCause(one, kind);
    });
    const bool isOwn = own && (*own)[kind] > 0;
    if (!found[kind] && !isOwn && lead != leads.end()) found[kind] = lead->culprit;
  }
  return found;
}

bool Suspect::gainsFromWiderFloats(const Value& result, const NonFiniteCounts& counts) {
  const std::optional<NonFiniteCounts> wide = tryAgain(&result, [&](const Operand& operand) {
    const Tensor* tensor = operand.datum.tensor();
    const bool isReal = tensor != nullptr && numberKind(tensor->dtype) == NumberKind::Real;
    return safeFromWrites(isReal ? backend_.cast(operand.datum, DType::Float64) : operand.datum);
  });
  return wide && (*wide)[PositiveInfinity] + (*wide)[NegativeInfinity] <
                     counts[PositiveInfinity] + counts[NegativeInfinity];
}

std::optional<NonFiniteCounts> Suspect::tryAgain(const Value* result,
                                                 FunctionRef<Datum(const Operand&)> change) {
  // A trial must leave no trace in the run: no random number drawn, and no state written.
  if (result == nullptr || schema_ == nullptr || schema_->isSeeded || schema_->isLoaded ||
      has(call_, Trait::UpdatesStatistics))
    return std::nullopt;
  const auto lookup = [&](const Value& operand) { return change(operands_.at(&operand)); };
  try {
    return countsIn(
        Interpreter(backend_, {}).evaluate(call_, lookup, options_).at(placeOf(*result)), backend_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
}

Datum Suspect::cleaned(const Operand& operand, std::optional<size_t> kept) {
  // Unlike 0 and 1, this lies inside the domain of nearly every function.
  constexpr double kHarmless = 0.5;
  const auto& [datum, taint] = operand;
  if (taint == Taint()) return safeFromWrites(datum);
  if (datum.tensor() == nullptr)
    return kept && std::ranges::count(taint, kept) > 0 ? datum : Datum{kHarmless};
  const auto inPlaceOf = [&](NonFinite kind, double number) {
    return Datum{kept && operand.taint[kind] == kept ? number : kHarmless};
  };
  return backend_.apply("aten.nan_to_num",
                        {datum, inPlaceOf(NotANumber, NAN), inPlaceOf(PositiveInfinity, INFINITY),
                         inPlaceOf(NegativeInfinity, -INFINITY)});
}

}  // namespace pt2opt
