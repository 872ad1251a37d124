#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/encoding/json_reader.h"
#include "io/schema/type_json.h"
#include "ir/program.h"

namespace pt2opt {

/// Reads one graph of PyTorch's export schema. Its keys may come in any order, so a value exists
/// from its first mention, and gets its place and its type when those come by.
class GraphReader {
 public:
  /// The inline constants, which every graph may read, by name.
  using Globals = std::map<std::string, Value*, std::less<>>;

  GraphReader(Graph& graph, const Origin& origin, const Globals& globals)
      : graph_(graph), origin_(origin), globals_(globals) {}

  /// Sizes the table of names for a graph of so many bytes of JSON, so that it need not grow.
  void reserve(size_t jsonBytes) { names_.reserve(jsonBytes / 128); }
  void read(JsonValue& json);
  /// An argument outside the graph that names its values.
  Argument readArgument(JsonValue& json);
  /// Throws if a name is still undefined or without a type.
  void finish();

 private:
  struct Name {
    Value* value = nullptr;
    /// Holds the value until it becomes an input or a result.
    std::unique_ptr<Value> undefined;
    bool hasType = false;
  };

  Name& mention(std::string_view name);
  std::unique_ptr<Value> define(const Value& value, const JsonValue& place);

  Argument readTagged(std::string_view tag, JsonValue& body);
  Argument readNamed(JsonValue& body);
  Argument readSubgraph(JsonValue& body);
  Argument readOpaque(std::string_view tag, JsonValue& body);
  NamedArgument readNamedArgument(JsonValue& json);
  void readInput(JsonValue& json);
  void readOutputs(JsonValue& json);
  void readNode(JsonValue& json);
  void readReturn(JsonValue& json, Node& node);
  bool readTypes(std::string_view table, JsonValue& json);

  Graph& graph_;
  const Origin& origin_;
  const Globals& globals_;
  ExprPool exprs_;
  /// The keys point into the values' names.
  std::unordered_map<std::string_view, Name> names_;
};

}  // namespace pt2opt
