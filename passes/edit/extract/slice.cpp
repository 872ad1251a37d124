#include "passes/edit/extract/slice.h"

#include <map>

#include "ir/straight_line.h"
#include "support/text.h"

namespace pt2opt {

Slice::Slice(const Program& program, const Analysis& analysis, const std::vector<Value*>& transient)
    : program_(program),
      analysis_(analysis),
      line_(straightLine(program)),
      hasCall_(line_.size()),
      hasMutation_(program.outputSpecs.size()) {
  for (const Value* input : transient) isTransient_[*input] = true;
  for (size_t step = 0; step < line_.size(); ++step) {
    stepOf_[*line_[step]] = step;
    const auto noteWrites = [&](const Node& call) {
      for (Value* written : analysis.effects(call).writes) {
        memories_[analysis.aliasSetOf(*written)].writers.push_back(step);
        writes_.push_back({&originOf(*written), step});
      }
    };
    noteWrites(*line_[step]);
    for (const Graph* body : line_[step]->subgraphs()) forEachNode(*body, noteWrites);
  }
  findMutations();
}

void Slice::findMutations() {
  std::multimap<std::pair<bool, std::string_view>, size_t> byTarget;
  for (size_t output = 0; output < program_.outputSpecs.size(); ++output) {
    const OutputSpec& spec = program_.outputSpecs[output];
    if (spec.isMutation())
      byTarget.emplace(std::pair(spec.targetsStored(), std::string_view(spec.target)), output);
  }
  for (const auto& input : program_.graph().inputs()) {
    const std::string& name = input->isStored() ? input->spec()->fqn : input->name();
    for (auto [entry, end] = byTarget.equal_range({input->isStored(), name}); entry != end; ++entry)
      memories_[analysis_.aliasSetOf(*input)].mutations.push_back(entry->second);
  }
}

void Slice::addValue(Value& value, size_t position) {
  reads_.push_back({&originOf(value), position});
  drain();
}

void Slice::addCall(size_t step) {
  take(step);
  drain();
}

void Slice::take(size_t step) {
  if (hasCall_[step]) return;
  hasCall_[step] = true;
  const Node& call = *line_[step];
  const bool readsTypeAlone =
      has(call, Trait::ChecksType) || isOneOf(call.family(), {"aten.sym_size", "aten.sym_numel"});
  forEachRead(call, [&](Value& value) {
    reads_.push_back({&value, readsTypeAlone && !analysis_.facts(value).isReshaped ? 0 : step});
  });
}

void Slice::drain() {
  while (followed_ < reads_.size()) follow(reads_[followed_++]);
}

void Slice::follow(Access read) {
  Value& value = *read.value;
  Memory& memory = memories_[analysis_.aliasSetOf(value)];
  while (memory.taken < memory.writers.size() && memory.writers[memory.taken] < read.position)
    take(memory.writers[memory.taken++]);
  if (std::exchange(hasValue_[value], true)) return;

  if (value.producer() != nullptr) {
    // A region is not on the line, so there is no call to take for it. It is the origin of a result
    // only where its body returns a literal.
    if (line_[stepOf_.get(*value.producer())] == value.producer())
      take(stepOf_.get(*value.producer()));
    return;
  }
  if (!value.isStored() && (!value.is(InputKind::User) || isTransient_.get(value))) return;
  memory.holdsStored |= value.isStored();
  reads_.push_back({&value, kNextCall});
  for (const size_t output : std::exchange(memory.mutations, {})) {
    hasMutation_[output] = true;
    reads_.push_back(
        {&originOf(*program_.graph().outputs()[output].argument.value()), line_.size()});
  }
}

void Slice::addChecks() {
  // Numbers that the slice lacks, but can compute from its own values without bringing in more.
  IdMap<Value, bool> isFree;
  for (size_t step = 0; step < line_.size(); ++step) {
    const Node& call = *line_[step];
    bool costsNothing = true;
    bool readsAny = false;
    forEachRead(call, [&](const Value& value) {
      // To look at the elements of a tensor that is written would bring those writes in.
      const bool isStable = has(call, Trait::ChecksType) || call.family() == "aten.sym_size" ||
                            !analysis_.facts(value).isWritten;
      costsNothing &= isStable && (hasValue(value) || isFree.get(value));
      readsAny = true;
    });
    const Effects& effects = analysis_.effects(call);
    if (costsNothing && readsAny && effects.isCheck) addCall(step);
    if (const Value* number = call.result(); number != nullptr && number->tensorType() == nullptr)
      isFree[*number] = costsNothing && effects.isPure();
  }
}

bool Slice::isState(const Value& value) const {
  const auto memory = memories_.find(analysis_.aliasSetOf(value));
  return memory != memories_.end() && memory->second.holdsStored;
}

const Node* Slice::writerFrom(const Value& value, size_t position) const {
  const auto memory = memories_.find(analysis_.aliasSetOf(value));
  if (memory == memories_.end()) return nullptr;
  for (const size_t step : memory->second.writers) {
    if (step >= position && hasCall_[step]) return line_[step];
  }
  return nullptr;
}

}  // namespace pt2opt
