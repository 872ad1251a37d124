#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt::match {

/// What a name stands for in a match. Unlike an Argument, it is no use of a value.
struct Bound {
  /// A size that is known only when the program runs.
  struct DynamicSize {
    Value* of;
    int64_t dim;
  };
  using List = std::vector<Bound>;

  /// Nothing for a subgraph, or for what only a file understands.
  static std::optional<Bound> of(const Argument& argument);
  static Bound of(const Datum& numbers);
  static Bound of(const Dims& numbers);
  /// A return value of the call: a value, a list of them, or None.
  static Bound ofReturn(const Node& call, size_t index);

  const Literal* literal() const { return std::get_if<Literal>(&content); }
  const List* list() const { return std::get_if<List>(&content); }
  Value* value() const;
  /// The value, if it is a tensor.
  Value* tensor() const;
  const int64_t* integer() const { return std::get_if<int64_t>(literal()); }
  /// Of an int or a float.
  std::optional<double> number() const;

  std::variant<Literal, Value*, DynamicSize, List> content;
};

/// Nothing where that depends on the inputs. Two tensors are equal only if they are one value, and
/// as in Python, `1` equals `1.0`.
std::optional<bool> areEqual(const Bound& a, const Bound& b, const Analysis& analysis);

}  // namespace pt2opt::match
