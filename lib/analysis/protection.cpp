// What the user keeps the passes from touching, with --skip and --freeze.

#include "analysis/analysis.h"
#include "ir/names.h"

namespace pt2opt {

bool Protection::skips(const Node& node) const { return matchesNode(skip, node); }

bool Protection::skips(const Value& input) const { return matchesInput(skip, input); }

Reason Protection::of(const Program& program, const Value& input) const {
  if (skips(input)) return Reason::Skipped;
  const Stored& stored = program.storedFor(input);
  if (stored.form != Stored::Form::Tensor) return Reason::Opaque;
  // Nobody has weights to reload into a tensor that this run made.
  return stored.sources ? Reason::None : ofName(input);
}

Reason Protection::ofName(const Value& input) const {
  if (skips(input)) return Reason::Skipped;
  const Freeze needed = input.is(InputKind::Parameter) ? Freeze::All
                        : input.is(InputKind::Buffer)  ? Freeze::Buffers
                                                       : Freeze::Constants;
  return freeze <= needed ? Reason::None : Reason::NotFrozen;
}

}  // namespace pt2opt
