#include "text/scope.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/mutation.h"
#include "support/text.h"
#include "text/arguments.h"
#include "text/notes.h"
#include "text/types.h"
#include "text/words.h"

namespace pt2opt::text {

std::unique_ptr<Value> Scope::takeDeclaration(bool isParameter) {
  SourceMap::Declaration declaration{cursor_.place()};
  std::unique_ptr<Value> value = mutate(graph_).makeValue(takeName(cursor_));
  if (cursor_.take(":")) {
    declaration.type = cursor_.place();
    mutate(*value).type = takeType(cursor_, isParameter, sizes_);
  }
  declaration.fingerprint = fingerprintOf(cursor_.since(declaration.start));
  source_.declarations[*value] = declaration;
  return value;
}

void Scope::define(Value& value) {
  const bool isFixed = std::holds_alternative<Literal>(value.type()) && declarationOf(value).type;
  if (isFixed && value.name().empty()) return;
  const auto [entry, isNew] = values_.emplace(value.name(), &value);
  const Value* other = entry->second;
  const Place start = declarationOf(value).start;
  if (!isNew) {
    throw cursor_.error(start, fmt::format("'{}' is defined twice", value.name()),
                        "the first is at " + cursor_.describe(declarationOf(*other).start));
  }
}

Value* Scope::lookUp(const std::string& name) const {
  if (const auto own = values_.find(name); own != values_.end()) return own->second;
  const auto outer = top_->values_.find(name);
  return outer != top_->values_.end() && outer->second->is(InputKind::Inline) ? outer->second
                                                                              : nullptr;
}

Error Scope::undefined(const std::string& name, Place place) const {
  std::vector<std::string> names;
  for (const auto& [known, value] : values_) names.emplace_back(known);
  std::ranges::sort(names);
  names.insert(names.end(), {"True", "False", "None"});
  const bool isNear = !nearest(name, names, 1).empty();
  return cursor_.error(place, fmt::format("nothing before this line defines '{}'", name),
                       top_->values_.contains(name)
                           ? "a subgraph sees only its own inputs, so pass it in"
                       : isNear ? suggest(name, names)
                                : "");
}

Argument Scope::takeOperand() const {
  return takeArgument(cursor_, [&](const std::string& name, std::optional<Place> place) -> Value* {
    Value* value = lookUp(name);
    const auto* fixed = value != nullptr && declarationOf(*value).type
                            ? std::get_if<Literal>(&value->type())
                            : nullptr;
    if (!place) return fixed == nullptr ? value : nullptr;
    if (value == nullptr) throw undefined(name, *place);
    if (fixed == nullptr) return value;
    throw cursor_.error(
        *place, fmt::format("'{}' is fixed to {}, and no call can read it", name, spell(*fixed)),
        "write that value here");
  });
}

}  // namespace pt2opt::text
