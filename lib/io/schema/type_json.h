#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "ir/program.h"

namespace pt2opt {

/// Reads the body of a union member such as `as_int`; nothing if `tag` is not a literal's.
std::optional<Literal> readLiteral(std::string_view tag, JsonValue& body, const Origin& origin);

/// The expressions read so far, by hint and text. A graph repeats a few of them thousands of times,
/// and each is then held and parsed once.
using ExprPool = std::unordered_map<std::string, std::shared_ptr<const SymExpr>>;

TensorType readTensorType(JsonValue& json, const Origin& origin, ExprPool& pool);
ScalarType readScalarType(JsonValue& json, ScalarType::Kind kind, const Origin& origin,
                          ExprPool& pool);

/// The `tensor_meta` of a stored tensor, as a tensor that is yet to get its storage.
Tensor readTensorMeta(JsonValue& json, const Origin& origin);

/// Writes literals and types as the schema version of `origin` spells them.
class TypeWriter {
 public:
  TypeWriter(JsonWriter& json, const Origin& origin) : json_(json), origin_(origin) {}

  /// Writes a literal with its tag: `{"as_int": 1}`.
  void write(const Literal& literal);
  /// Writes a literal without its tag: `1`.
  void writeBody(const Literal& literal);
  void write(const TensorType& type);
  void write(const ScalarType& type);

 private:
  void write(const SymInt& number);
  void write(const SymExpr& expr);
  /// Writes an optional member that has no value: as null, or in an old schema not at all.
  void writeAbsent(std::string_view key);

  JsonWriter& json_;
  const Origin& origin_;
};

}  // namespace pt2opt
