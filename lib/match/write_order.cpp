#include "match/write_order.h"

#include <algorithm>

namespace pt2opt::match {

WriteOrder::WriteOrder(const Program& program, const Analysis& analysis) : analysis_(analysis) {
  size_t place = 0;
  forEachNode(program.graph(), [&](const Node& call) {
    places_[call] = ++place;
    const Effects& effects = analysis.effects(call);
    if (effects.isUnknown || !effects.writes.empty()) writers_.push_back(&call);
  });
}

void WriteOrder::add(const Node& call, const Node& next) {
  const size_t place = places_.get(next);
  places_[call] = place;
}

const Node* WriteOrder::writerWithin(const Match& match) const {
  const Node* writer = nullptr;
  for (const Node* call : match.calls) {
    call->forEachOperand([&](const Value& operand) {
      const bool isInner = operand.producer() != nullptr && match.contains(*operand.producer());
      if (writer == nullptr && analysis_.facts(operand).isWritten)
        writer = writerBetween(operand, isInner ? *operand.producer() : *call, match);
    });
  }
  return writer;
}

const Node* WriteOrder::writerBetween(const Value& value, const Node& first,
                                      const Match& match) const {
  const auto placeOf = [&](const Node* call) { return places_.get(*call); };
  for (auto writer = std::ranges::upper_bound(writers_, placeOf(&first), {}, placeOf);
       writer != writers_.end() && placeOf(*writer) < placeOf(match.root); ++writer) {
    if (!match.contains(**writer) && mayWrite(**writer, value)) return *writer;
  }
  return nullptr;
}

bool WriteOrder::mayWrite(const Node& call, const Value& value) const {
  const Effects& effects = analysis_.effects(call);
  // The caller may pass one tensor for two inputs.
  return effects.isUnknown || std::ranges::any_of(effects.writes, [&](const Value* written) {
           return analysis_.groupOf(*written) == analysis_.groupOf(value) ||
                  (analysis_.facts(*written).hasInput && analysis_.facts(value).hasInput);
         });
}

}  // namespace pt2opt::match
