#include "measure/aliases.h"

#include <algorithm>

#include "ir/ops/subclass.h"

namespace pt2opt {
namespace {

/// Whether an operator such as `reshape` or `to`, which copies only where it must, does so here.
bool hasToCopy(const Node& call, const Value& from, const Value& to, const Example& example) {
  const std::optional<Geometry> before = example.geometryOf(from);
  const std::optional<Geometry> after = example.geometryOf(to);
  if (!before || !after || call.passed("copy").number() == 1.0 ||
      from.tensorType()->dtype != to.tensorType()->dtype ||
      from.tensorType()->device != to.tensorType()->device)
    return true;
  return before->sizes != after->sizes ? !before->stridesAsView(after->sizes)
                                       : !addressAlike(*before, *after);
}

}  // namespace

bool writesInPlace(const Node& call) {
  return namesInPlaceForm(call.family()) || call.family().starts_with("aten.__i");
}

Value* baseOf(const Node& call, size_t place, const Example& example) {
  if (Value* out = call.passed("out").value()) return out;
  const size_t source = has(call, Trait::AliasesSecondArgument) ? 1 : 0;
  if (call.arguments().size() <= source) return nullptr;
  // Operators such as `broadcast_tensors` give a view of each tensor in a list.
  const std::vector<Value*> firsts = valuesIn(call.arguments()[source].argument);
  if (firsts.empty()) return nullptr;
  Value* base = firsts[std::min(place, firsts.size() - 1)];
  if (has(call, Trait::MayCopy, Trait::Converts))
    return hasToCopy(call, *base, *call.results()[place], example) ? nullptr : base;
  // Such an operator is taken to alias where each result spans just as many bytes as its operand.
  if (has(call, Trait::MayAliasUndeclared) && firsts.size() == call.results().size())
    return example.bytesOf(*base) == example.bytesOf(*call.results()[place]) ? base : nullptr;
  const bool isIdleDropout = has(call, Trait::Dropout) && (call.passed("train").number() == 0.0 ||
                                                           call.passed("p").number() == 0.0);
  return has(call, Trait::View, Trait::AliasesUndeclared) || isIdleDropout || writesInPlace(call) ||
                 accessedAttribute(call) != nullptr
             ? base
             : nullptr;
}

}  // namespace pt2opt
