#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "text/cursor.h"
#include "text/notes.h"
#include "text/sizes.h"

namespace pt2opt::text {

/// The statements that apply to the whole text, wherever they stand: the version, the notes, and
/// the `program`, `package`, `range`, `symbol` and `operator` lines. They are read before the
/// graph.
class Appendix {
 public:
  struct Note {
    Place place = 0;
    /// What fingerprintOfOperands() gave for the call when the text was written.
    uint32_t operands = 0;
    std::string_view json;
    /// A note is applied to at most one intact line and one edited line. Otherwise a small text
    /// could fill memory by repeating the tag of a large note.
    bool isTakenIntact = false;
    bool isTakenEdited = false;
  };

  /// Whether the statement at the cursor belongs to the appendix.
  static bool startsAt(Cursor& cursor);

  /// Goes through the whole text, and fills in all of `program` but its graph and state.
  Appendix(Cursor& cursor, Program& program, Sizes& sizes);

  /// By tag, without the "!".
  std::unordered_map<std::string_view, Note> notes;
  /// The `operator` lines, by target.
  std::unordered_map<std::string, ParameterNames> operators;
  /// The fingerprint of the `symbol` lines.
  uint32_t symbolLines = 0;
  /// The fingerprint of the `symbol` and `input` lines as they were written, which the `program`
  /// line records. Nothing if there is no such line.
  std::optional<uint32_t> userInputs;
  /// The lines above the notes do not have the fingerprint that the `program` line gives.
  bool isEdited = true;
  std::string_view manifest;

 private:
  void takeNote(Cursor& cursor);
  /// Reads the `program` line, and returns the fingerprint that it records for the lines above the
  /// notes.
  uint32_t takeProgram(Cursor& cursor, Program& program);
  void takeOperator(Cursor& cursor, const Program& program);
};

/// What follows the "!" of a tag.
std::string_view takeTag(Cursor& cursor);

}  // namespace pt2opt::text
