#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "text/cursor.h"
#include "text/notes.h"
#include "text/sizes.h"

namespace pt2opt::text {

/// The statements that hold for the whole text, wherever they stand. They are read before the rest.
class Appendix {
 public:
  struct Note {
    Place place = 0;
    uint32_t operands = 0;
    std::string_view json;
    /// A note serves its own line and one edited copy, so that copies cannot multiply its size.
    bool isTakenIntact = false;
    bool isTakenEdited = false;
  };

  /// Whether the statement at the cursor is one of them.
  static bool startsAt(Cursor& cursor);

  /// Goes through the whole text, and fills in all of `program` but its graph and state.
  Appendix(Cursor& cursor, Program& program, Sizes& sizes);

  /// By tag, without the "!".
  std::unordered_map<std::string_view, Note> notes;
  /// By target.
  std::unordered_map<std::string, ParameterNames> operators;
  /// The fingerprint of the `symbol` lines.
  uint32_t symbolLines = 0;
  /// From the `program` line: that fingerprint, continued over the `input` lines.
  std::optional<uint32_t> userInputs;
  /// The lines above the notes do not have the fingerprint that the `program` line gives.
  bool isEdited = true;
  std::string_view manifest;

 private:
  void takeNote(Cursor& cursor);
  /// Returns the fingerprint of all lines.
  uint32_t takeProgram(Cursor& cursor, Program& program);
  void takeOperator(Cursor& cursor, const Program& program);
};

/// What follows the "!" of a tag.
std::string_view takeTag(Cursor& cursor);

}  // namespace pt2opt::text
