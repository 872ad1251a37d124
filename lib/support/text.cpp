#include "support/text.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>
#include <utility>

namespace pt2opt {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool isUnsafeToShow(char32_t code) {
  const bool reordersText =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool isSurrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || reordersText || isSurrogate ||
         code == kReplacement;
}

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

template <class Number>
std::optional<Number> parseWhole(std::string_view text) {
  Number number{};
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  return error == std::errc{} && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace

char32_t takeCodePoint(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {  // ASCII, as nearly all text is.
    text.remove_prefix(1);
    return lead;
  }
  std::string letter(text.substr(0, std::countl_one(lead)));
  // simdutf refuses surrogates, so it gets the letter that lies 0x800 below.
  const bool isSurrogate = letter.size() == 3 && letter[0] == '\xED' && (letter[1] & 0x20) != 0;
  if (isSurrogate) letter[1] &= ~0x20;
  std::array<char32_t, 8> codes{};
  const bool isValid =
      simdutf::convert_utf8_to_utf32(letter.data(), letter.size(), codes.data()) == 1;
  text.remove_prefix(isValid ? letter.size() : 1);
  return isValid ? codes[0] + (isSurrogate ? 0x800 : 0) : kReplacement;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t code = takeCodePoint(text);
    if (!isUnsafeToShow(code)) {
      shown += before.substr(0, before.size() - text.size());
    } else if (code == '\n') {
      shown += "\\n";
    } else if (code < 0x100) {
      shown += fmt::format("\\x{:02x}", static_cast<uint32_t>(code));
    } else {
      shown += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    }
  }
  return shown;
}

bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }

bool isInWord(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || isDigit(letter) ||
         letter == '_';
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string replaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool isOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::string wrapped(std::string_view paragraph, size_t indent) {
  constexpr size_t kWidth = 100;
  std::string text;
  std::string line;
  for (const std::string_view word : split(paragraph, ' ')) {
    if (!line.empty() && line.size() + 1 + word.size() > kWidth)
      text += std::exchange(line, "") + "\n";
    line.append(line.empty() ? indent : 1, ' ').append(word);
  }
  return text + line + "\n";
}

std::string shellWord(const std::string& text) {
  const auto isPlain = [](char letter) {
    return isInWord(letter) || contains("-./:,=", {&letter, 1});
  };
  if (!text.empty() && !text.starts_with('=') && std::ranges::all_of(text, isPlain)) return text;
  return "'" + replaceAll(text, "'", R"('\'')") + "'";
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listSome(const std::vector<std::string>& names, size_t most) {
  const std::vector<std::string> shown(
      names.begin(), names.begin() + static_cast<ptrdiff_t>(std::min(most, names.size())));
  return "'" + join(shown, "', '") + "'" +
         (names.size() > shown.size() ? fmt::format(" and {} more", names.size() - shown.size())
                                      : "");
}

std::optional<int64_t> parseInteger(std::string_view text) { return parseWhole<int64_t>(text); }

std::optional<double> parseReal(std::string_view text) { return parseWhole<double>(text); }

bool matchesGlob(const std::string& glob, const std::string& text) {
  return glob == text || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates,
                                 size_t count) {
  constexpr size_t kComparedLetters = 200;
  word = word.substr(0, kComparedLetters);
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string_view candidate : candidates) {
    const size_t distance = editDistance(word, candidate.substr(0, kComparedLetters));
    const bool isPart = word.size() > 2 && (contains(candidate, word) || contains(word, candidate));
    if (isPart || distance <= std::max<size_t>(2, word.size() / 2)) {
      ranked.emplace_back(distance, candidate);
    }
  }
  std::ranges::sort(ranked);
  std::vector<std::string> best;
  for (size_t i = 0; i < std::min(count, ranked.size()); ++i) best.emplace_back(ranked[i].second);
  return best;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  const std::vector<std::string> best = nearest(word, candidates, 1);
  if (!best.empty()) return fmt::format("did you mean '{}'?", best.front());
  constexpr size_t kListed = 16;
  if (candidates.empty()) return "there are none";
  if (candidates.size() > kListed)
    return fmt::format("none of the {} names is similar", candidates.size());
  return "choose from " + join(candidates, ", ");
}

}  // namespace pt2opt
