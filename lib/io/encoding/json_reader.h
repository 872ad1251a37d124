#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/encoding/json_text.h"
#include "ir/type.h"
#include "support/error.h"
#include "support/functional.h"

namespace pt2opt {

/// A cursor on one value of a JSON text. It can be read once, and no tree is ever built.
///
/// Whatever is malformed or of another type than asked for is an input error that says where.
class JsonValue {
 public:
  enum class Kind { Null, Bool, Number, String, Array, Object };
  struct Cursor;

  JsonValue(Cursor& cursor, const JsonValue* parent, std::string_view key, size_t index);

  Kind kind() const;
  bool isNull() const { return kind() == Kind::Null; }

  bool boolean();
  int64_t integer();
  /// The digits, if it is an integer past int64. It does not count as reading the value.
  std::optional<WideInteger> wideInteger() const;
  /// Also takes Infinity, -Infinity and NaN, quoted or bare.
  double real();
  /// Valid until the document is read again.
  std::string_view string();
  /// Like string(), but it outlives the document, and equal strings share one copy.
  std::shared_ptr<const std::string> sharedString();
  std::vector<int64_t> integers();

  void items(FunctionRef<void(JsonValue&)> visit);
  void members(FunctionRef<void(std::string_view, JsonValue&)> visit);
  /// Returns the members for which `read` says false, which it must leave unread.
  Passthrough knownMembers(FunctionRef<bool(std::string_view, JsonValue&)> read);
  /// Reads an object with exactly one member, as PyTorch writes a union.
  void variant(FunctionRef<void(std::string_view, JsonValue&)> visit);

  /// The same text however the value was indented, escaped or ordered.
  std::string canonical();

  /// An input error with this value's path in front of `cause`.
  Error error(const std::string& cause, std::string hint = {}) const;
  /// Throws unless the object that was just read had the member `key`.
  void require(bool present, std::string_view key) const;

 private:
  friend class JsonDocument;

  std::string_view token() const;
  std::string path() const;
  void expect(Kind wanted) const;
  void check(int status) const;

  Cursor* cursor_;
  const JsonValue* parent_;
  std::string_view key_;
  size_t index_;
  int depth_;
};

/// A JSON object or array, in UTF-8 or UTF-16.
class JsonDocument {
 public:
  explicit JsonDocument(JsonText text);
  explicit JsonDocument(std::string text) : JsonDocument(JsonText(std::move(text))) {}
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;
  ~JsonDocument();

  size_t size() const;
  /// Reads from the start; may be called again.
  void read(FunctionRef<void(JsonValue&)> visit);
  /// Reads one member of the root object, and says whether it is there.
  bool readMember(std::string_view key, FunctionRef<void(JsonValue&)> visit);
  /// The root object with no member but `key`. That is quicker to read again than the whole.
  JsonDocument excerpt(std::string_view key);

 private:
  friend class JsonValue;
  struct Parser;

  std::unique_ptr<Parser> parser_;
};

}  // namespace pt2opt
