#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pt2opt {

/// Decodes the code point at the front of `text` and drops it. A stray byte gives U+FFFD.
/// Lone surrogates are let through, since Python's strings may hold them.
char32_t takeCodePoint(std::string_view& text);

/// `text` as one line that a terminal shows rather than obeys: controls become `\n` or `\x1b`.
std::string printable(std::string_view text);

/// These know ASCII alone, whatever the locale. A word has letters, digits and underscores.
bool isDigit(char letter);
bool isInWord(char letter);

std::string lowercase(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replaceAll(std::string_view text, std::string_view from, std::string_view to);
bool contains(std::string_view text, std::string_view part);
bool isOneOf(std::string_view text, std::initializer_list<std::string_view> choices);

/// `paragraph` in lines of at most 100 columns, each of which starts with `indent` blanks.
std::string wrapped(std::string_view paragraph, size_t indent = 0);

/// `text` as one word of a command for a POSIX shell, quoted only if it has to be.
std::string shellWord(const std::string& text);

/// "1 tensor", "2 tensors".
std::string counted(size_t count, std::string_view noun);

/// "'a', 'b', 'c' and 9 more".
std::string listSome(const std::vector<std::string>& names, size_t most = 3);

/// These accept all of `text` or nothing.
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseReal(std::string_view text);

/// Whether `text` is `glob` itself or matches it as a shell pattern.
bool matchesGlob(const std::string& glob, const std::string& text);

/// Up to `count` candidates that `word` may be a misspelling of, the nearest first.
std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates,
                                 size_t count);

/// "did you mean 'x'?", or else the list of candidates.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace pt2opt
