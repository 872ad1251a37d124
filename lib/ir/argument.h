#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/literal.h"
#include "ir/tensor/geometry.h"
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

/// What a call passes for one parameter. Each question has an answer if it passes nothing, too.
class ArgumentView {
 public:
  /// `fallback` is the parameter's default, which only a schema knows.
  explicit ArgumentView(const Argument* given, const Literal* fallback = nullptr)
      : given_(given), literal_(given != nullptr ? given->as<Literal>() : fallback) {}

  /// Each is null or empty unless the argument is of that kind.
  Value* value() const { return given_ != nullptr ? given_->value() : nullptr; }
  std::optional<Dims> integers() const {
    return given_ != nullptr ? given_->integers() : std::nullopt;
  }
  const Literal* literal() const { return literal_; }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(literal_);
  }
  /// A bool, an int or a float.
  std::optional<double> number() const {
    return literal_ != nullptr ? toReal(*literal_) : std::nullopt;
  }

  bool is(const Literal& wanted) const { return literal_ != nullptr && *literal_ == wanted; }
  /// True too if there is neither an argument nor a default.
  bool isNone() const { return literal_ != nullptr ? is(None()) : given_ == nullptr; }

 private:
  const Argument* given_;
  const Literal* literal_;
};

struct NamedArgument {
  /// Numbered as in PyTorch's export schema.
  enum class Passed : int { Positionally = 1, ByKeyword = 2 };

  std::string name;
  Argument argument;
  std::optional<Passed> passed;
  Passthrough passthrough;
};

/// A call that is yet to be made.
struct CallSpec {
  /// Such as "aten.add.Tensor". The overload "default" may be left out.
  std::string op;
  std::vector<Argument> arguments;
  std::vector<std::pair<std::string, Argument>> keywords = {};
  /// The types that its results get if they cannot be derived, where its maker knows them.
  std::vector<Type> fallback = {};
  /// If false, its results get the `fallback` types in any case.
  bool derivesTypes = true;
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
