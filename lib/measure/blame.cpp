#include "measure/blame.h"

#include <algorithm>
#include <cmath>

#include "io/schema/call_structure.h"
#include "ir/straight_line.h"

namespace pt2opt {
namespace {

using enum Culprit::Cause;

std::weak_ptr<const Storage> storageOf(const Datum& datum) {
  return datum.tensor() != nullptr ? datum.tensor()->storage : nullptr;
}

DType dtypeOf(const Datum& datum) {
  return datum.tensor() != nullptr ? datum.tensor()->dtype : DType::Float64;
}

/// `first`, filled up from `second` for the kinds that it has no culprit for.
Taint orElse(Taint first, const Taint& second) {
  for (const NonFinite kind : kNonFinites) first[kind] = first[kind] ? first[kind] : second[kind];
  return first;
}

Taint lookUp(const std::unordered_map<const Value*, Taint>& taints, const Value* value) {
  return taints.contains(value) ? taints.at(value) : Taint();
}

bool isGivenInfinity(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    const auto* number = named.argument.literal<double>();
    return number != nullptr && std::isinf(*number);
  });
}

/// Whether the call writes to this argument without returning it. Batch norms update their
/// statistics so, and calls such as `_foreach_add_` have no results at all.
bool writesUnseen(const Node& call, const NamedArgument& named) {
  if (has(call, Trait::UpdatesStatistics)) return named.name.starts_with("running_");
  return call.results().empty() && namesInPlaceForm(call.family()) &&
         &named == call.arguments().data();
}

}  // namespace

Blame::Blame(const Program& program, Backend& backend)
    : program_(program),
      backend_(backend),
      names_(uniqueNames(program)),
      resultPaths_(pathsOfResults(program)) {}

Taint Blame::taintOn(const Datum& datum) const {
  const auto found = byStorage_.find(storageOf(datum));
  return found != byStorage_.end() ? found->second : Taint();
}

Taint Blame::spread(const Datum& datum, const NonFiniteCounts& counts, const Taint& known,
                    FunctionRef<size_t(NonFinite)> accuse) {
  Taint taint;
  for (const NonFinite kind : kNonFinites) {
    if (counts[kind] > 0) taint[kind] = known[kind] ? known[kind] : accuse(kind);
  }
  if (taint != Taint()) byStorage_[storageOf(datum)] = orElse(taint, taintOn(datum));
  return taint;
}

void Blame::noteInput(const Value& input, const Datum& datum) {
  const auto written = byWrittenFqn_.extract(input.spec()->fqn);
  // Stored tensors change only by calls, so one look at each is enough.
  if (input.isStored() && std::exchange(isScanned_[input], true) && !written) return;
  const NonFiniteCounts counts = countsIn(datum, backend_);
  if (counts == NonFiniteCounts()) return;
  const Site site = input.isStored()
                        ? Site{input.spec()->fqn, std::string(nameOf(input.spec()->kind))}
                        : Site{input.name(), "input"};
  byValue_[&input] =
      spread(datum, counts, written ? written.mapped() : Taint(), [&](NonFinite kind) {
        const bool isMask = kind == NegativeInfinity && !input.is(InputKind::Parameter);
        return charge(&input, {site, isMask ? Mask : Given, dtypeOf(datum)}, kind, counts[kind]);
      });
}

void Blame::noteOperands(const Node& call, Interpreter::Lookup lookup, const CallOptions& options) {
  noteHiddenWrites();
  suspect_.reset();
  if (call.hasSubgraphs()) return;
  for (const NamedArgument& named : call.arguments()) {
    if (!writesUnseen(call, named)) continue;
    for (const Value* target : valuesIn(named.argument))
      hiddenWrites_.push_back({&call, lookup(*target)});
  }
  bool mayNeedTrial = has(call, Trait::HasPole);
  if (!byStorage_.empty())
    call.forEachOperand(
        [&](const Value& operand) { mayNeedTrial |= taintOn(lookup(operand)) != Taint(); });
  if (!mayNeedTrial) return;
  suspect_.emplace(call, options, backend_);
  call.forEachOperand([&](const Value& operand) {
    const Datum datum = lookup(operand);
    suspect_->addOperand(operand, datum, taintOn(datum));
  });
}

void Blame::noteResult(const Value& result, const Datum& datum, const NonFiniteCounts& counts) {
  if (counts == NonFiniteCounts()) return;
  const Node& call = *result.producer();
  Taint known;
  if (call.hasSubgraphs()) {
    known = taintFromSubgraphs(result, datum);
  } else if (suspect_) {
    known =
        suspect_->givesView(datum) ? taintOn(datum) : suspect_->inherit(&result, counts, culprits_);
  }
  byValue_[&result] = spread(datum, counts, known, [&](NonFinite kind) {
    return accuseCall(call, &result, datum, kind, counts);
  });
}

Taint Blame::taintFromSubgraphs(const Value& result, const Datum& datum) const {
  const Node& call = *result.producer();
  const size_t place = placeOf(result);
  Taint taint = taintOn(datum);
  for (const Graph* body : call.subgraphs()) {
    if (place < body->outputs().size())
      taint = orElse(taint, lookUp(byValue_, body->outputs()[place].argument.value()));
  }
  // The body may have handed on one of its inputs as it is.
  call.forEachOperand(
      [&](const Value& operand) { taint = orElse(taint, lookUp(byValue_, &operand)); });
  return taint;
}

void Blame::noteHiddenWrites() {
  for (const HiddenWrite& write : std::exchange(hiddenWrites_, {})) {
    const NonFiniteCounts counts = countsIn(write.target, backend_);
    if (counts == NonFiniteCounts()) continue;
    const Taint inherited = suspect_ ? suspect_->inherit(nullptr, counts, culprits_) : Taint();
    spread(write.target, counts, orElse(taintOn(write.target), inherited), [&](NonFinite kind) {
      return accuseCall(*write.call, nullptr, write.target, kind, counts);
    });
  }
}

size_t Blame::accuseCall(const Node& call, const Value* result, const Datum& datum, NonFinite kind,
                         const NonFiniteCounts& counts) {
  Culprit::Cause cause = Overflow;
  if (kind == NotANumber) {
    // Some 8-bit floats have no infinity to overflow to.
    cause = has(call, Trait::Casts) ? Overflow : Undefined;
  } else if (isGivenInfinity(call)) {
    cause = Mask;
  } else if (has(call, Trait::HasPole) && result != nullptr) {
    cause = suspect_->gainsFromWiderFloats(*result, counts) ? Overflow : Undefined;
  }
  const Site site = Site::of(call, result != nullptr ? names_.get(*result) : call.name());
  return charge(&call, {site, cause, dtypeOf(datum)}, kind, counts[kind]);
}

size_t Blame::charge(const void* subject, Culprit culprit, NonFinite kind, int64_t count) {
  const auto [entry, isNew] = culpritIndexes_.try_emplace(subject, culprits_.size());
  const Culprit::Cause cause = culprit.cause;
  Culprit& charged = isNew ? culprits_.emplace_back(std::move(culprit)) : culprits_[entry->second];
  charged.cause = std::min(charged.cause, cause);
  (kind == NotANumber ? charged.nanCount : charged.infCount) += count;
  return entry->second;
}

void Blame::noteOutcome(const std::vector<Datum>& results, const std::string& batch) {
  noteHiddenWrites();
  suspect_.reset();
  size_t place = 0;
  auto spec = program_.outputSpecs.begin();
  for (const NamedArgument& output : program_.graph().outputs()) {
    const OutputSpec& role = *spec++;
    const Taint produced = lookUp(byValue_, output.argument.value());
    if (role.isMutation() && role.targetsStored() && produced != Taint())
      byWrittenFqn_[role.target] = produced;
    if (!role.reachesCaller()) continue;
    const Datum& result = results[place];
    const std::string& path = resultPaths_[place++];
    const NonFiniteCounts counts = countsIn(result, backend_);
    // The storage's taint comes first, since it includes later writes. The value's is for a result
    // that was copied into the state, and so is returned on another storage.
    const Taint known = result.tensor() != nullptr ? orElse(taintOn(result), produced) : produced;
    const auto accuseOutput = [&](NonFinite kind) {
      return charge(&output, {{path, "result"}, Given, dtypeOf(result)}, kind, counts[kind]);
    };
    for (const std::optional<size_t> index : spread(result, counts, known, accuseOutput)) {
      if (!index) continue;
      Culprit& culprit = culprits_[*index];
      if (culprit.results.empty()) culprit.batch = batch;
      if (std::ranges::count(culprit.results, path) == 0) culprit.results.push_back(path);
    }
  }
  byValue_.clear();
  std::erase_if(byStorage_, [](const auto& entry) { return entry.first.expired(); });
}

std::vector<Culprit> Blame::culprits() const {
  std::vector<Culprit> sorted = culprits_;
  std::ranges::stable_sort(sorted, {}, [](const Culprit& culprit) {
    return std::pair(culprit.results.empty(), culprit.cause == Mask);
  });
  return sorted;
}

}  // namespace pt2opt
