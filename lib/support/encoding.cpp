#include "support/encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/error.h"

namespace pt2opt {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void appendCodePoint(std::string& text, char32_t point) {
  constexpr std::array<char32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads.at(tail) | (point >> (6 * tail)));
  for (int i = tail; i-- > 0;) text += static_cast<char>(0x80 | ((point >> (6 * i)) & 0x3F));
}

std::string fromUtf16(std::string_view bytes, bool bigEndian) {
  const auto unitAt = [&](size_t at) -> char32_t {
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return bigEndian ? (first << 8) | second : (second << 8) | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t point = unitAt(at);
    if ((point & 0xFC00) == 0xD800 && at + 3 < bytes.size()) {
      at += 2;
      point = 0x10000 + ((point & 0x3FF) << 10) + (unitAt(at) & 0x3FF);
    }
    appendCodePoint(text, point);
  }
  return text;
}

}  // namespace

std::string toUtf8(std::string saved) {
  // Without a BOM, UTF-16 shows by the zero half of its first character, which is ASCII.
  if (saved.size() >= 2 && (saved.starts_with("\xFF\xFE") || saved[1] == '\0')) {
    saved = fromUtf16(saved, false);
  } else if (saved.size() >= 2 && (saved.starts_with("\xFE\xFF") || saved[0] == '\0')) {
    saved = fromUtf16(saved, true);
  }
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  while (saved.starts_with(kBom)) saved.erase(0, kBom.size());
  return saved;
}

std::string toBase64(std::string_view bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i)
      group |= static_cast<uint8_t>(bytes[at + i]) << (16 - (8 * i));
    for (size_t i = 0; i < 4; ++i)
      text += i <= count ? kBase64Digits[(group >> (18 - (6 * i))) & 63] : '=';
  }
  return text;
}

std::string fromBase64(std::string_view text) {
  std::string bytes;
  uint32_t group = 0;
  int bits = 0;
  for (const char letter : text) {
    if (std::string_view("= \t\r\n").find(letter) != std::string_view::npos) continue;
    const size_t digit = kBase64Digits.find(letter);
    if (digit == std::string_view::npos) throw inputError("is not base64");
    group = (group << 6) | static_cast<uint32_t>(digit);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(group >> bits);
  }
  return bytes;
}

}  // namespace pt2opt
