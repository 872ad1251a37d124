#include "io/encoding/json_reader.h"

#include <fmt/format.h>

#define SIMDJSON_DEVELOPMENT_CHECKS 0  // They trap on deep nesting, which is ours to report.
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_map>

#include "io/encoding/json_writer.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace ondemand = simdjson::ondemand;

struct JsonDocument::Parser {
  explicit Parser(JsonText toParse) : text(std::move(toParse)) {}

  JsonText text;
  ondemand::parser parser;
  ondemand::document document;
  /// What sharedString() has given, by its spelling in the text.
  std::unordered_map<std::string_view, std::shared_ptr<const std::string>> sharedStrings;
};

struct JsonValue::Cursor {
  /// A reference, since copying the value right after simdjson has written it stalls the processor.
  ondemand::value& value;
  JsonDocument::Parser& parser;
};

namespace {

std::optional<double> nonFinite(std::string_view word) {
  if (word == "Infinity") return std::numeric_limits<double>::infinity();
  if (word == "-Infinity") return -std::numeric_limits<double>::infinity();
  if (word == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

std::string describe(simdjson::error_code status) {
  switch (status) {
    case simdjson::EMPTY: return "it is empty";
    case simdjson::UTF8_ERROR: return "it is neither UTF-8 nor UTF-16";
    case simdjson::UNCLOSED_STRING:
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return "it is truncated, or a bracket or quote is missing";
    case simdjson::SCALAR_DOCUMENT_AS_VALUE: return "it is not an object";
    case simdjson::TAPE_ERROR: return "a comma, colon or bracket is missing or out of place";
    case simdjson::MEMALLOC: throw std::bad_alloc();
    default: return simdjson::error_message(status);
  }
}

void checkDocument(simdjson::error_code status) {
  if (status != simdjson::SUCCESS) throw inputError("malformed JSON: " + describe(status));
}

}  // namespace

JsonValue::JsonValue(Cursor& cursor, const JsonValue* parent, std::string_view key, size_t index)
    : cursor_(&cursor),
      parent_(parent),
      key_(key),
      index_(index),
      depth_(parent == nullptr ? 0 : parent->depth_ + 1) {
  if (depth_ > limits::kNesting) {
    throw inputError(fmt::format("the JSON nests deeper than the limit of {}", limits::kNesting));
  }
}

std::string_view JsonValue::token() const {
  const std::string_view padded = cursor_->value.raw_json_token();
  return padded.substr(0, padded.find_last_not_of(" \t\r\n") + 1);
}

JsonValue::Kind JsonValue::kind() const {
  const std::string_view text = cursor_->value.raw_json_token();
  switch (text.empty() ? '\0' : text.front()) {
    case '{': return Kind::Object;
    case '[': return Kind::Array;
    case '"': return Kind::String;
    case 't':
    case 'f': return Kind::Bool;
    default: return token() == "null" ? Kind::Null : Kind::Number;
  }
}

bool JsonValue::boolean() {
  expect(Kind::Bool);
  bool flag = false;
  check(cursor_->value.get(flag));
  return flag;
}

int64_t JsonValue::integer() {
  expect(Kind::Number);
  if (const std::optional<int64_t> exact = parseInteger(token())) return *exact;
  // Some tools write every number with a fraction.
  constexpr double kLargestExact = 0x1p53;
  const double number = real();
  if (number == std::trunc(number) && std::abs(number) <= kLargestExact)
    return static_cast<int64_t>(number);
  throw error(fmt::format("expected a 64-bit integer, found {}", token().substr(0, 40)));
}

std::optional<WideInteger> JsonValue::wideInteger() const {
  constexpr size_t kFewestDigits = 19;
  const std::string_view text = token();
  const bool isWide = text.size() >= kFewestDigits && !parseInteger(text) &&
                      text.find_first_not_of("0123456789", text[0] == '-' ? 1 : 0) == text.npos;
  return isWide ? std::optional(WideInteger{std::string(text)}) : std::nullopt;
}

double JsonValue::real() {
  if (kind() == Kind::String) {
    if (const std::optional<double> special = nonFinite(string())) return *special;
    throw error("expected a number, found a string");
  }
  expect(Kind::Number);
  if (const std::optional<double> special = nonFinite(token())) return *special;
  double number = 0;
  if (cursor_->value.get(number) != simdjson::SUCCESS) {
    throw error(fmt::format("malformed JSON at '{}'", token().substr(0, 40)));
  }
  return number;
}

std::string_view JsonValue::string() {
  expect(Kind::String);
  std::string_view text = token();
  if (text.find('\\') == std::string_view::npos) return text.substr(1, text.size() - 2);
  check(cursor_->value.get_wobbly_string().get(text));
  return text;
}

std::shared_ptr<const std::string> JsonValue::sharedString() {
  std::shared_ptr<const std::string>& shared = cursor_->parser.sharedStrings[token()];
  if (!shared) shared = std::make_shared<const std::string>(string());
  return shared;
}

std::vector<int64_t> JsonValue::integers() {
  std::vector<int64_t> numbers;
  items([&](JsonValue& item) { numbers.push_back(item.integer()); });
  return numbers;
}

void JsonValue::items(FunctionRef<void(JsonValue&)> visit) {
  expect(Kind::Array);
  ondemand::array array;
  check(cursor_->value.get(array));
  size_t index = 0;
  for (auto result : array) {
    check(result.error());
    Cursor cursor{result.value_unsafe(), cursor_->parser};
    cursor.parser.text.advanceTo(cursor.value.raw_json_token().data());
    JsonValue item(cursor, this, {}, index++);
    visit(item);
  }
}

void JsonValue::members(FunctionRef<void(std::string_view, JsonValue&)> visit) {
  expect(Kind::Object);
  ondemand::object object;
  check(cursor_->value.get(object));
  for (auto result : object) {
    check(result.error());
    ondemand::field& field = result.value_unsafe();
    std::string_view key = field.escaped_key();
    if (key.find('\\') != std::string_view::npos) check(field.unescaped_key(true).get(key));
    Cursor cursor{field.value(), cursor_->parser};
    JsonValue member(cursor, this, key, 0);
    visit(key, member);
  }
}

Passthrough JsonValue::knownMembers(FunctionRef<bool(std::string_view, JsonValue&)> read) {
  std::vector<std::string> unknown;
  members([&](std::string_view key, JsonValue& member) {
    if (!read(key, member)) unknown.push_back(quoteJson(key) + ":" + member.canonical());
  });
  std::ranges::sort(unknown);
  return join(unknown, ",");
}

void JsonValue::variant(FunctionRef<void(std::string_view, JsonValue&)> visit) {
  int count = 0;
  members([&](std::string_view tag, JsonValue& member) {
    if (++count == 1) visit(tag, member);
  });
  if (count != 1) throw error(fmt::format("expected an object with one key, found {}", count));
}

std::string JsonValue::canonical() {
  switch (kind()) {
    case Kind::Null: return "null";
    case Kind::Bool: return boolean() ? "true" : "false";
    case Kind::String: return quoteJson(string());
    case Kind::Object:
      return "{" + knownMembers([](std::string_view, JsonValue&) { return false; }) + "}";
    case Kind::Array: {
      std::vector<std::string> texts;
      items([&](JsonValue& item) { texts.push_back(item.canonical()); });
      return "[" + join(texts, ",") + "]";
    }
    case Kind::Number: break;
  }
  std::string text(token());
  if (!wideInteger()) real();
  return text;
}

Error JsonValue::error(const std::string& cause, std::string hint) const {
  return inputError(parent_ == nullptr ? cause : path() + ": " + cause, std::move(hint));
}

void JsonValue::require(bool present, std::string_view key) const {
  if (!present) throw error(fmt::format("'{}' is missing", key));
}

std::string JsonValue::path() const {
  if (parent_ == nullptr) return "";
  if (key_.data() == nullptr) return fmt::format("{}[{}]", parent_->path(), index_);
  return fmt::format("{}{}{}", parent_->path(), depth_ > 1 ? "." : "", key_);
}

void JsonValue::expect(Kind wanted) const {
  constexpr std::array kNames = {"null",     "true or false", "a number",
                                 "a string", "an array",      "an object"};
  if (kind() == wanted) return;
  throw error(fmt::format(
      "expected {}, found {}", kNames.at(static_cast<size_t>(wanted)),
      kind() == Kind::Number ? token().substr(0, 40) : kNames.at(static_cast<size_t>(kind()))));
}

void JsonValue::check(int status) const {
  if (status != simdjson::SUCCESS)
    throw error("malformed JSON: " + describe(static_cast<simdjson::error_code>(status)));
}

JsonDocument::JsonDocument(JsonText text) : parser_(std::make_unique<Parser>(std::move(text))) {
  const std::string_view kept = parser_->text.view();
  const size_t capacity = kept.size() + simdjson::SIMDJSON_PADDING;
  checkDocument(parser_->parser.iterate(kept.data(), kept.size(), capacity).get(parser_->document));
}

JsonDocument::~JsonDocument() = default;

size_t JsonDocument::size() const { return parser_->text.view().size(); }

void JsonDocument::read(FunctionRef<void(JsonValue&)> visit) {
  parser_->document.rewind();
  ondemand::value value;
  checkDocument(parser_->document.get_value().get(value));
  JsonValue::Cursor cursor{value, *parser_};
  JsonValue root(cursor, nullptr, {}, 0);
  visit(root);
  if (!parser_->document.at_end()) throw inputError("malformed JSON: more follows after its end");
}

bool JsonDocument::readMember(std::string_view key, FunctionRef<void(JsonValue&)> visit) {
  bool found = false;
  read([&](JsonValue& root) {
    root.members([&](std::string_view name, JsonValue& member) {
      if (name != key) return;
      found = true;
      visit(member);
    });
  });
  return found;
}

JsonDocument JsonDocument::excerpt(std::string_view key) {
  std::vector<std::string> members;
  readMember(key, [&](JsonValue& member) {
    std::string_view text;
    member.check(member.cursor_->value.raw_json().get(text));
    members.push_back(fmt::format("{}:{}", quoteJson(key), text));
  });
  return JsonDocument("{" + join(members, ",") + "}");
}

}  // namespace pt2opt
