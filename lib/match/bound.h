#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt::match {

/// What a name is bound to in a match, or what an expression gives: a literal, a value of the
/// program, a dynamic size, or a list of these. Unlike an Argument, it does not count as a use.
struct Bound {
  /// A size that is known only when the program runs.
  struct DynamicSize {
    Value* of;
    int64_t dim;
  };
  using List = std::vector<Bound>;

  /// Nothing for a subgraph, a dict, or an argument that pt2opt only passes through.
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
  /// The value of a literal int or float. A bool is no number.
  std::optional<double> number() const;

  std::variant<Literal, Value*, DynamicSize, List> content;
};

/// Returns nothing if the answer depends on the program's inputs. Two tensors are equal only if
/// they are the same value of the program. As in Python, `1` equals `1.0`.
std::optional<bool> areEqual(const Bound& a, const Bound& b, const Analysis& analysis);

}  // namespace pt2opt::match
