#include "io/encoding/json_writer.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <iterator>

#include "support/output_file.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr auto kIsPlain = [] {
  std::array<bool, 256> plain{};
  for (size_t letter = ' '; letter < 0x80; ++letter)
    plain.at(letter) = letter != '"' && letter != '\\';
  return plain;
}();

void appendEscaped(std::string& out, char32_t point) {
  if (point == '"' || point == '\\' || point == '\n') {
    out += '\\';
    out += point == '\n' ? 'n' : static_cast<char>(point);
  } else if (point < 0x10000) {
    fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<uint32_t>(point));
  } else {
    appendEscaped(out, 0xD800 + ((point - 0x10000) >> 10));
    appendEscaped(out, 0xDC00 + (point & 0x3FF));
  }
}

void appendQuoted(std::string& out, std::string_view text) {
  out += '"';
  while (!text.empty()) {
    size_t plain = 0;
    while (plain < text.size() && kIsPlain[static_cast<uint8_t>(text[plain])]) ++plain;
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (!text.empty()) appendEscaped(out, takeCodePoint(text));
  }
  out += '"';
}

}  // namespace

std::string quoteJson(std::string_view text) {
  std::string quoted;
  appendQuoted(quoted, text);
  return quoted;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  string(name);
  text_ += ':';
  needsComma_ = false;
  return *this;
}

void JsonWriter::integer(int64_t number) {
  const fmt::format_int digits(number);
  raw({digits.data(), digits.size()});
}

void JsonWriter::real(double number, bool bare) {
  if (std::isfinite(number)) {
    raw(toString(Literal(number)));
    return;
  }
  const std::string_view word = std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  raw(bare ? std::string(word) : quoteJson(word));
}

void JsonWriter::string(std::string_view text) {
  separate();
  appendQuoted(text_, text);
}

void JsonWriter::raw(std::string_view json) {
  if (json.empty()) return;
  separate();
  text_ += json;
}

std::string JsonWriter::finish() {
  if (file_ == nullptr) return std::move(text_);
  file_->append(text_);
  text_.clear();
  return {};
}

void JsonWriter::separate() {
  if (std::exchange(needsComma_, true)) text_ += ',';
}

void JsonWriter::open(char bracket) {
  separate();
  text_ += bracket;
  needsComma_ = false;
}

void JsonWriter::close(char bracket) {
  constexpr size_t kBufferBytes = size_t{256} << 10;
  text_ += bracket;
  needsComma_ = true;
  if (file_ != nullptr && text_.size() > kBufferBytes) finish();
}

}  // namespace pt2opt
