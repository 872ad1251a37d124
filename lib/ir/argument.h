#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/geometry.h"
#include "ir/literal.h"
#include "ir/value.h"

namespace pt2opt {

struct Argument;

struct List {
  /// The item type that the file gives the list. It is kept because an empty list does not show it.
  enum class Of {
    Tensors,
    OptionalTensors,
    Ints,
    SymInts,
    Floats,
    SymFloats,
    Bools,
    SymBools,
    Strings,
    TensorLists,
    IntLists,
    FloatLists,
    NamedArguments,
  };

  Of of = Of::Tensors;
  std::vector<Argument> items;
  /// One per item, for NamedArguments alone.
  std::vector<std::string> keys;
};

struct Subgraph {
  std::string name;
  std::shared_ptr<Graph> graph;
};

/// An argument of a kind that pt2opt does not know, and only passes through. Any string in its JSON
/// that is the name of a value may refer to that value, so the value is pinned.
struct OpaqueArgument {
  std::string tag;
  Passthrough body;
  std::vector<Use> mentions;
};

/// What a call is given, or a graph returns.
struct Argument {
  std::variant<Literal, Use, List, Subgraph, OpaqueArgument> content;

  static Argument of(Value& value) { return {Use(value)}; }
  static Argument of(const Dims& numbers);

  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&content);
  }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&content);
  }

  /// The value that it reads; null for a literal, a list or anything else.
  Value* value() const { return as<Use>() != nullptr ? &as<Use>()->value() : nullptr; }

  template <class Kind>
  const Kind* literal() const {
    return std::get_if<Kind>(as<Literal>());
  }

  /// Its numbers, if it is a list of nothing but integers.
  std::optional<Dims> integers() const;
};

struct NamedArgument {
  /// Numbered as in PyTorch's export schema.
  enum class Passed : int { Positionally = 1, ByKeyword = 2 };

  std::string name;
  Argument argument;
  std::optional<Passed> passed;
  Passthrough passthrough;
};

/// Visits `argument` if it reads a value, or else the items of a list that do.
template <class MaybeConstArgument, class Visit>
void forEachSlot(MaybeConstArgument& argument, const Visit& visit) {
  if (argument.value() != nullptr) {
    visit(argument);
  } else if (auto* list = argument.template as<List>()) {
    for (auto& item : list->items) forEachSlot(item, visit);
  }
}

/// The values that `argument` reads, in order.
std::vector<Value*> valuesIn(const Argument& argument);

}  // namespace pt2opt
