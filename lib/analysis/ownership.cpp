#include "analysis/ownership.h"

#include "analysis/operators.h"

namespace pt2opt {

bool hasOneReader(const Value& value) {
  const Node* reader = nullptr;
  for (const Use& use : value.uses()) {
    if (use.user() == nullptr) return false;
    if (readsOnlySizes(*use.user())) continue;
    if (std::exchange(reader, use.user()) != nullptr) return false;
  }
  return reader != nullptr;
}

bool ownsMemory(const Value& value, const Analysis& analysis) {
  // This may be asked of every link of a long chain, so an unbounded walk would take quadratic
  // time.
  constexpr int kMostSteps = 16;
  const Value* link = &value;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* producer = link->producer();
    if (producer == nullptr || producer->hasSubgraphs()) return false;
    const Effects& effects = analysis.effects(*producer);
    if (effects.isUnknown || effects.lacksKernel) return false;
    const Effects::Alias* alias = effects.aliasOf(*link);
    if (alias == nullptr) return true;
    if (analysis.facts(value).isStorageSeen || effects.aliases.size() > 1 ||
        !hasOneReader(*alias->operand))
      return false;
    link = alias->operand;
  }
  return false;
}

bool actsAsFunction(const Node& call, const Analysis& analysis) {
  const Effects& effects = analysis.effects(call);
  if (effects.isPure()) return !call.hasSubgraphs();
  const Effects::Alias* alias =
      call.result() != nullptr ? effects.aliasOf(*call.result()) : nullptr;
  return !effects.isRandom && !effects.isExternal && !effects.reshapes && alias != nullptr &&
         effects.writes == std::vector{alias->operand} && ownsMemory(*call.result(), analysis);
}

}  // namespace pt2opt
