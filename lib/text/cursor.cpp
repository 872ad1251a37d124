#include "text/cursor.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_reader.h"
#include "support/text.h"

namespace pt2opt::text {

Place Cursor::place() {
  at_ = std::min(text_.find_first_not_of(" \t\r", at_), text_.size());
  return at_;
}

bool Cursor::skipEmptyLines() {
  while (isAtLineEnd() && at_ < text_.size()) {
    takeRestOfLine();
    takeAdjacent("\n");
  }
  return at_ < text_.size();
}

void Cursor::expectLineEnd() {
  if (!isAtLineEnd()) throw expected("the end of the line");
}

std::string_view Cursor::takeRestOfLine() {
  return since(std::exchange(at_, std::min(text_.find('\n', at_), text_.size())));
}

char Cursor::peek() { return place() < text_.size() && text_[at_] != '#' ? text_[at_] : '\n'; }

bool Cursor::take(std::string_view token) {
  place();
  return takeAdjacent(token);
}

void Cursor::expect(std::string_view token) {
  if (!take(token)) throw expected(fmt::format("'{}'", token));
}

bool Cursor::takeAdjacent(std::string_view token) {
  if (!text_.substr(at_).starts_with(token)) return false;
  at_ += token.size();
  return true;
}

std::string_view Cursor::takeWhile(FunctionRef<bool(char)> belongs) {
  const Place start = at_;
  while (at_ < text_.size() && belongs(text_[at_])) ++at_;
  return since(start);
}

std::string_view Cursor::takeWord() {
  place();
  return takeWhile(&isInWord);
}

bool Cursor::takeWord(std::string_view word) {
  const Place start = place();
  if (takeWord() == word) return true;
  at_ = start;
  return false;
}

std::string_view Cursor::takeDottedWords() {
  place();
  return takeWhile([](char letter) { return isInWord(letter) || letter == '.'; });
}

std::string_view Cursor::peekKeyword() {
  const Place start = place();
  const std::string_view word = takeWord();
  const bool isCall = word != "return" && std::string_view(":=,.(").find(peek()) != word.npos;
  at_ = start;
  return isCall ? "" : word;
}

void Cursor::skipString() {
  const Place start = at_++;
  bool isEscaped = false;
  takeWhile([&](char letter) {
    if (letter == '\n' || (letter == '"' && !isEscaped)) return false;
    isEscaped = letter == '\\' && !isEscaped;
    return true;
  });
  if (!takeAdjacent("\"")) throw error(start, "the string does not end on its line");
}

std::string Cursor::takeString() {
  if (peek() != '"') throw expected("a string in double quotes");
  const Place start = at_;
  skipString();
  std::string decoded;
  try {
    JsonDocument(fmt::format("[{}]", since(start))).read([&](JsonValue& list) {
      list.items([&](JsonValue& item) { decoded = item.string(); });
    });
  } catch (const Error&) {
    throw error(start, "the string is malformed", "write it in UTF-8, with the escapes of JSON");
  }
  return decoded;
}

std::string_view Cursor::takeBalanced() {
  const Place start = place();
  Place end = start;
  for (int64_t depth = 0; !isAtLineEnd(); end = at_) {
    const char letter = text_[at_];
    const bool closes = letter == ')' || letter == ']' || letter == '}';
    if (depth == 0 && (closes || letter == ',')) break;
    depth += static_cast<int>(letter == '(' || letter == '[' || letter == '{') - (closes ? 1 : 0);
    letter == '"' ? skipString() : moveTo(at_ + 1);
  }
  return text_.substr(start, end - start);
}

void Cursor::takeList(std::string_view close, FunctionRef<void()> takeItem) {
  while (!take(close)) {
    takeItem();
    if (take(",") || peek() == close.front()) continue;
    throw expected(fmt::format("',' or '{}'", close),
                   isAtLineEnd() ? "a statement has to stay on one line" : "");
  }
}

std::string Cursor::describe(Place place) const {
  const std::string_view before = text_.substr(0, place);
  const auto startsLetter = [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; };
  return fmt::format(
      "{}:{}:{}", path_, std::ranges::count(before, '\n') + 1,
      std::ranges::count_if(before.substr(before.rfind('\n') + 1), startsLetter) + 1);
}

Error Cursor::error(Place place, const std::string& cause, std::string hint) const {
  return inputError(describe(place) + ": " + cause, std::move(hint));
}

Error Cursor::expected(std::string_view what, std::string hint) {
  constexpr size_t kMostShown = 40;
  const Place start = place();
  std::string found = "the end of the line";
  if (const std::string_view word = takeWord(); !word.empty()) {
    found = fmt::format("'{}'", word.substr(0, kMostShown));
  } else if (!isAtLineEnd()) {
    // A letter outside ASCII may be invisible, or look like the one that belongs here.
    std::string_view rest = text_.substr(start);
    const auto letter = static_cast<uint32_t>(takeCodePoint(rest));
    found = letter > ' ' && letter < 0x7F ? fmt::format("'{}'", text_[start])
                                          : fmt::format("the character U+{:04X}", letter);
  }
  return error(start, fmt::format("expected {}, not {}", what, found), std::move(hint));
}

}  // namespace pt2opt::text
