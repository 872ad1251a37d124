#include "match/write_order.h"

#include <vector>

namespace pt2opt::match {

WriteOrder::WriteOrder(const Program& program, const Analysis& analysis) : analysis_(analysis) {
  size_t place = 0;
  forEachNode(program.graph(), [&](const Node& call) {
    places_[call] = ++place;
    const Effects& effects = analysis.effects(call);
    if (effects.isUnknown) ofAnything_[place] = &call;
    for (const Value* written : effects.writes) {
      ofAliasSet_[analysis.aliasSetOf(*written)][place] = &call;
      if (analysis.facts(*written).hasInput) ofInputs_[place] = &call;
    }
  });
}

void WriteOrder::add(const Node& call, const Node& next) {
  const size_t place = places_.get(next);
  places_[call] = place;
}

void WriteOrder::follow(const Match& match, FunctionRef<void()> rewrite) {
  std::vector<std::pair<const Value*, Analysis::AliasSet>> written;
  const auto note = [&](const Value& value) {
    if (analysis_.facts(value).isWritten) written.emplace_back(&value, analysis_.aliasSetOf(value));
  };
  for (const Node* call : match.calls) {
    call->forEachOperand(note);
    for (const auto& result : call->results()) note(*result);
  }
  rewrite();
  for (const auto& [value, before] : written) {
    if (analysis_.aliasSetOf(*value) == before) continue;
    Writers& joined = ofAliasSet_[analysis_.aliasSetOf(*value)];
    Writers& left = ofAliasSet_[before];
    if (left.size() > joined.size()) joined.swap(left);
    joined.merge(left);
  }
}

const Node* WriteOrder::writerWithin(const Match& match) const {
  const Node* writer = nullptr;
  for (const Node* call : match.calls) {
    call->forEachOperand([&](const Value& operand) {
      const bool isInner = operand.producer() != nullptr && match.contains(*operand.producer());
      if (writer == nullptr && analysis_.facts(operand).isWritten)
        writer = writerBetween(operand, isInner ? *operand.producer() : *call, *match.root,
                               [&](const Node& other) { return !match.contains(other); });
    });
  }
  return writer;
}

bool WriteOrder::isWrittenBetween(const Value& value, const Node& first, const Node& last) const {
  return analysis_.facts(value).isWritten &&
         writerBetween(value, first, last, [](const Node&) { return true; }) != nullptr;
}

const Node* WriteOrder::writerBetween(const Value& value, const Node& first, const Node& last,
                                      FunctionRef<bool(const Node&)> counts) const {
  const auto own = ofAliasSet_.find(analysis_.aliasSetOf(value));
  for (const Writers* writers :
       {own != ofAliasSet_.end() ? &own->second : nullptr,
        analysis_.facts(value).hasInput ? &ofInputs_ : nullptr, &ofAnything_}) {
    if (writers == nullptr) continue;
    for (auto writer = writers->upper_bound(places_.get(first));
         writer != writers->end() && writer->first < places_.get(last); ++writer) {
      if (counts(*writer->second)) return writer->second;
    }
  }
  return nullptr;
}

}  // namespace pt2opt::match
