#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "text/sizes.h"
#include "text/source_map.h"

namespace pt2opt::text {

/// The values of one graph by name, as far as the text has been read.
class Scope {
 public:
  Scope(Graph& graph, Cursor& cursor, Sizes& sizes, SourceMap& source)
      : graph_(graph), cursor_(cursor), sizes_(sizes), source_(source) {}
  /// The scope of a subgraph, which sees nothing of `outer` but the inline constants.
  Scope(Graph& graph, const Scope& outer)
      : Scope(graph, outer.cursor_, outer.sizes_, outer.source_) {
    top_ = outer.top_;
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() = default;

  Graph& graph() const { return graph_; }
  const SourceMap::Declaration& declarationOf(const Value& value) const {
    return source_.declarations.get(value);
  }

  /// Reads `name` or `name: type`. The value cannot be looked up until it is passed to define().
  std::unique_ptr<Value> takeDeclaration(bool isParameter = false);
  void define(Value& value);
  /// The value of that name; null if there is none.
  Value* lookUp(const std::string& name) const;
  Error undefined(const std::string& name, Place place) const;
  Argument takeOperand() const;

 private:
  Graph& graph_;
  Cursor& cursor_;
  Sizes& sizes_;
  SourceMap& source_;
  const Scope* top_ = this;
  /// The keys point into the values.
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace pt2opt::text
