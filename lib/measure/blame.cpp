#include "measure/blame.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/schema/call_structure.h"
#include "ir/straight_line.h"
#include "ir/traits.h"

namespace pt2opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

StoragePtr storageOf(const Datum& datum) {
  return datum.tensor() != nullptr ? datum.tensor()->storage : nullptr;
}

bool isGivenInfinity(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    const auto* number = named.argument.literal<double>();
    return number != nullptr && std::isinf(*number);
  });
}

bool hasPole(const Node& call) {
  const Argument* argument = call.argument("exponent");
  const Literal* exponent = argument != nullptr ? argument->as<Literal>() : nullptr;
  return has(call, Trait::HasPole) || (exponent != nullptr && toReal(*exponent).value_or(0) < 0);
}

Site siteOfInput(const Value& input) {
  if (!input.isStored()) return {input.name, "input"};
  return {input.spec->fqn, std::string(nameOf(input.spec->kind))};
}

}  // namespace

Blame::Blame(const Program& program, Backend& backend)
    : program_(program),
      backend_(backend),
      laboratory_(backend, {}),
      names_(uniqueNames(program)),
      resultPaths_(pathsOfResults(program)) {
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    const OutputSpec& spec = program.outputSpecs[i];
    const Value* value = program.graph().outputs()[i].argument.value();
    if (value != nullptr && spec.isMutation() && spec.targetsStored())
      writtenBackTo_[*value] = spec.target;
  }
}

Statistics Blame::statisticsOf(const Datum& datum) const {
  if (const auto* number = std::get_if<double>(datum.literal()))
    return Statistics::of(backend_, Tensor::fromBytes(DType::Float64, {}, bytesOf(*number)));
  const Tensor* tensor = datum.tensor();
  if (tensor == nullptr || !tensor->hasValues() || !isInexact(tensor->dtype)) return {};
  return Statistics::of(backend_, backend_.resolved(*tensor));
}

Blame::Counts Blame::countsOf(const Statistics& statistics) {
  return {statistics.nanCount, statistics.infCount - statistics.negativeInfCount,
          statistics.negativeInfCount};
}

const Blame::Taint* Blame::findTaint(const Datum& datum) const {
  const auto found = taints_.find(std::weak_ptr(storageOf(datum)));
  return found != taints_.end() ? &found->second : nullptr;
}

Blame::Taint& Blame::taintOf(const Datum& datum) { return taints_[storageOf(datum)]; }

void Blame::noteInput(const Value& input, const Datum& datum) {
  if (const auto written = taintsWrittenBack_.extract(input.spec->fqn))
    taintOf(datum) = written.mapped();
  if (input.isStored() && std::exchange(isScanned_[input], true)) return;
  const Counts counts = countsOf(statisticsOf(datum));
  for (const Kind kind : kKinds) {
    if (counts[kind] > 0) taintOf(datum)[kind] = accuse(input, datum, kind, counts);
  }
}

void Blame::noteOperands(const Node& call, Interpreter::Lookup lookup, const CallOptions& options) {
  suspect_.reset();
  if (taints_.empty() || call.hasSubgraphs()) return;
  bool isTainted = false;
  call.forEachOperand(
      [&](const Value& operand) { isTainted |= findTaint(lookup(operand)) != nullptr; });
  if (!isTainted) return;
  const OperatorSchema* schema = backend_.schema(call.op());
  suspect_ = {&call,
              options,
              {},
              schema != nullptr &&
                  std::ranges::any_of(schema->parameters, &OperatorSchema::Parameter::isWritten)};
  call.forEachOperand([&](const Value& operand) {
    Datum datum = lookup(operand);
    if (suspect_->writes && datum.tensor() != nullptr) {
      const Taint* taint = findTaint(datum);
      datum = {snapshot(backend_, *datum.tensor())};
      if (taint != nullptr) taintOf(datum) = *taint;
    }
    suspect_->operands.emplace(&operand, std::move(datum));
  });
}

void Blame::noteResult(const Value& result, const Datum& datum, const Statistics& statistics) {
  const Counts counts = countsOf(statistics);
  if (counts == Counts()) return;
  const Node& call = *result.producer();
  const bool isSuspect = suspect_ && suspect_->call == &call;
  const auto isBase = [&](const auto& operand) {
    return storageOf(operand.second) == storageOf(datum);
  };
  const bool isView =
      isSuspect && storageOf(datum) && std::ranges::any_of(suspect_->operands, isBase);
  Taint found;
  if (isView || call.hasSubgraphs()) {
    // A loop stacks what its body gave on a new storage, which no hook sees.
    found = findTaint(datum) != nullptr ? *findTaint(datum) : latest_;
  } else if (isSuspect) {
    found = inherit(result, counts);
  }
  for (const Kind kind : kKinds) {
    if (counts[kind] == 0) continue;
    latest_[kind] = taintOf(datum)[kind] =
        found[kind] ? found[kind] : accuse(result, datum, kind, counts);
  }
  if (const std::string& fqn = writtenBackTo_.get(result); !fqn.empty())
    taintsWrittenBack_[fqn] = taintOf(datum);
}

Blame::TaintsOfOperands Blame::taintsOfOperands() const {
  TaintsOfOperands taints;
  for (const auto& [operand, datum] : suspect_->operands) {
    const Taint* taint = findTaint(datum);
    const Counts counts = taint != nullptr ? countsOf(statisticsOf(datum)) : Counts();
    for (const Kind kind : kKinds) {
      if (counts[kind] > 0) taints[operand][kind] = (*taint)[kind];
    }
  }
  return taints;
}

Blame::Taint Blame::inherit(const Value& result, const Counts& counts) {
  constexpr size_t kMostTried = 8;
  const TaintsOfOperands taints = taintsOfOperands();
  // The likeliest first: no mask, then NaN before +inf before -inf, then the earliest.
  std::set<std::tuple<bool, Kind, size_t>> leads;
  for (const auto& [operand, taint] : taints) {
    for (const Kind kind : kKinds) {
      if (taint[kind])
        leads.emplace(culprits_[*taint[kind]].cause == Culprit::Cause::Mask, kind, *taint[kind]);
    }
  }
  // Once a NaN has spread, nearly every call is of this kind, and needs no trial.
  const bool onlyPassesNanOn = leads.size() == 1 && std::get<Kind>(*leads.begin()) == kNan &&
                               counts[kPositive] + counts[kNegative] == 0;
  const std::optional<Counts> own =
      leads.empty() || onlyPassesNanOn ? std::nullopt : tryAgain(result, taints, std::nullopt);

  Taint found;
  size_t tried = 0;
  for (const auto& [isMask, brought, culprit] : leads) {
    if (!own || ++tried > kMostTried) break;
    const Counts with = tryAgain(result, taints, culprit).value_or(*own);
    for (const Kind kind : kKinds) {
      // A mask is meant, so it is the fault of the call if it turns one into NaN.
      if (!found[kind] && with[kind] > (*own)[kind] && !(isMask && kind == kNan))
        found[kind] = culprit;
    }
  }
  // What is left took two culprits together, as inf - inf may, or could not be tried.
  for (const Kind kind : kKinds) {
    for (const auto& [isMask, brought, culprit] : leads) {
      const bool mayExplain = brought == kind || (kind == kNan && !isMask);
      if (!found[kind] && mayExplain && (!own || (*own)[kind] == 0)) found[kind] = culprit;
    }
  }
  return found;
}

std::optional<Blame::Counts> Blame::tryAgain(const Value& result, const TaintsOfOperands& taints,
                                             std::optional<size_t> kept) {
  const Node& call = *suspect_->call;
  const OperatorSchema* schema = backend_.schema(call.op());
  // A trial must leave no trace in the run: no random number drawn, and no state written.
  if (schema == nullptr || schema->isSeeded || schema->isLoaded ||
      has(call, Trait::UpdatesStatistics))
    return std::nullopt;
  const auto lookup = [&](const Value& operand) {
    const Datum& datum = suspect_->operands.at(&operand);
    if (taints.contains(&operand)) return cleaned(datum, taints.at(&operand), kept);
    return suspect_->writes && datum.tensor() != nullptr
               ? Datum{snapshot(backend_, *datum.tensor())}
               : datum;
  };
  try {
    const auto& results = call.results();
    const auto place =
        std::ranges::find(results, &result, &std::unique_ptr<Value>::get) - results.begin();
    return countsOf(statisticsOf(laboratory_.evaluate(call, lookup, suspect_->options).at(place)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
}

Datum Blame::cleaned(const Datum& operand, const Taint& taint, std::optional<size_t> kept) {
  // Unlike 0 and 1, this lies inside the domain of nearly every function.
  constexpr double kHarmless = 0.5;
  const auto inPlaceOf = [&](Kind kind, double number) {
    return Datum{kept && taint[kind] == kept ? number : kHarmless};
  };
  if (operand.tensor() == nullptr)
    return kept && std::ranges::count(taint, kept) > 0 ? operand : Datum{kHarmless};
  return backend_.apply("aten.nan_to_num.default",
                        {operand, inPlaceOf(kNan, NAN), inPlaceOf(kPositive, kInfinity),
                         inPlaceOf(kNegative, -kInfinity)});
}

size_t Blame::accuse(const Value& value, const Datum& datum, Kind kind, const Counts& counts) {
  using enum Culprit::Cause;
  std::optional<size_t>& index = culpritOf_[value];
  const Node* call = value.producer();
  Culprit::Cause cause = Undefined;
  if (call == nullptr) {
    cause = kind == kNegative && !value.is(InputKind::Parameter) ? Mask : Given;
  } else if (kind != kNan) {
    cause = isGivenInfinity(*call) ? Mask : hasPole(*call) ? Undefined : Overflow;
  }
  if (!index) {
    index = culprits_.size();
    culprits_.push_back({call != nullptr ? Site::of(*call, names_.get(value)) : siteOfInput(value),
                         cause,
                         datum.tensor() != nullptr ? datum.tensor()->dtype : DType::Float64});
  }
  Culprit& culprit = culprits_[*index];
  // A matrix product that overflows gives NaN too, where two infinite terms meet.
  if (cause == Overflow || culprit.cause == Mask) culprit.cause = cause;
  (kind == kNan ? culprit.nanCount : culprit.infCount) += counts[kind];
  return *index;
}

void Blame::noteOutcome(const std::vector<Datum>& results, const std::string& batch) {
  suspect_.reset();
  size_t place = 0;
  for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
    if (!program_.outputSpecs[i].reachesCaller()) continue;
    const Datum& result = results[place];
    const std::string& path = resultPaths_[place++];
    const Value* value = program_.graph().outputs()[i].argument.value();
    const Counts counts = countsOf(statisticsOf(result));
    for (const Kind kind : kKinds) {
      if (counts[kind] == 0) continue;
      // A result that is also new state reaches the caller as the copy in that state.
      std::optional<size_t> index =
          findTaint(result) != nullptr ? (*findTaint(result))[kind] : std::nullopt;
      if (value != nullptr && taintsWrittenBack_.contains(writtenBackTo_.get(*value)))
        index = taintsWrittenBack_.at(writtenBackTo_.get(*value))[kind];
      if (value == nullptr) {
        index = culprits_.size();
        culprits_.push_back({{toString(result), "number"},
                             Culprit::Cause::Given,
                             DType::Float64,
                             counts[kNan],
                             1 - counts[kNan]});
      }
      if (!index) index = accuse(*value, result, kind, counts);
      Culprit& culprit = culprits_[*index];
      if (culprit.results.empty()) culprit.batch = batch;
      if (std::ranges::count(culprit.results, path) == 0) culprit.results.push_back(path);
    }
  }
  std::erase_if(taints_, [](const auto& entry) { return entry.first.expired(); });
}

std::vector<Culprit> Blame::culprits() const {
  std::vector<Culprit> sorted = culprits_;
  std::ranges::stable_sort(sorted, {}, [](const Culprit& culprit) {
    return std::pair(culprit.results.empty(), culprit.cause == Culprit::Cause::Mask);
  });
  return sorted;
}

}  // namespace pt2opt
