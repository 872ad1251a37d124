#pragma once

#include <string>
#include <string_view>

#include "support/error.h"
#include "support/functional.h"

namespace pt2opt::text {

/// An offset into the text. It becomes a line and a column only when a message needs them.
using Place = size_t;

/// Reads a text a token at a time. It skips blanks, and stays on its line until it is told to leave
/// it. A comment counts as the end of its line.
class Cursor {
 public:
  Cursor(std::string_view text, std::string path) : text_(text), path_(std::move(path)) {}

  /// Where the next token starts.
  Place place();
  void moveTo(Place place) { at_ = place; }
  /// What has been taken since `place`.
  std::string_view since(Place place) const { return text_.substr(place, at_ - place); }

  /// Goes to the next token, on whichever line it is. False at the end of the text.
  bool skipEmptyLines();
  bool isAtLineEnd() { return peek() == '\n'; }
  void expectLineEnd();
  std::string_view takeRestOfLine();

  /// The first letter of the next token; '\n' if the line has no more.
  char peek();
  bool take(std::string_view token);
  void expect(std::string_view token);
  /// These two start right at the cursor, without skipping blanks.
  bool takeAdjacent(std::string_view token);
  std::string_view takeWhile(FunctionRef<bool(char)> belongs);

  /// Letters, digits and underscores; empty if there are none.
  std::string_view takeWord();
  /// Takes `word` only if it stands alone, not as the start of a longer one.
  bool takeWord(std::string_view word);
  /// Words with dots between them.
  std::string_view takeDottedWords();
  /// The word that starts a statement, without taking it. It is empty for a call, even if its first
  /// result is named like a keyword.
  std::string_view peekKeyword();
  /// A string as JSON writes it.
  std::string takeString();
  /// Everything up to a comma or a closing bracket that is not nested.
  std::string_view takeBalanced();
  /// Items with commas between them, and then `close`.
  void takeList(std::string_view close, FunctionRef<void()> takeItem);

  const std::string& path() const { return path_; }
  /// "path:line:column".
  std::string describe(Place place) const;
  Error error(Place place, const std::string& cause, std::string hint = {}) const;
  /// "expected `what`", and what stands at the cursor instead.
  Error expected(std::string_view what, std::string hint = {});

  /// Runs `work`, and rethrows any Error as an input error at `place`.
  template <class Work>
  decltype(auto) blaming(Place place, const Work& work) const {
    try {
      return work();
    } catch (const Error& thrown) {
      throw error(place, thrown.what(), thrown.hint());
    }
  }

 private:
  void skipString();

  std::string_view text_;
  std::string path_;
  Place at_ = 0;
};

}  // namespace pt2opt::text
