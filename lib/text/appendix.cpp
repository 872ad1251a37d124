#include "text/appendix.h"

#include <fmt/format.h>

#include <charconv>

#include "ir/symbolic/symbols.h"
#include "support/limits.h"
#include "support/text.h"
#include "text/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

uint32_t takeFingerprint(Cursor& cursor) {
  const Place start = cursor.place();
  const std::string_view digits = cursor.takeWord();
  uint32_t fingerprint = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), fingerprint, 16).ec !=
      std::errc())
    throw cursor.error(start, "expected eight hexadecimal digits");
  return fingerprint;
}

std::string_view takeJson(Cursor& cursor) {
  if (cursor.peek() != '{') throw cursor.expected("a JSON object");
  return cursor.takeRestOfLine();
}

void takeVersion(Cursor& cursor) {
  const Place start = cursor.place();
  if (const int64_t version = takeInteger(cursor); version != kVersion) {
    throw cursor.error(
        start, fmt::format("the text has version {}, and this pt2opt reads {}", version, kVersion),
        "use a newer pt2opt");
  }
}

void takeRange(Cursor& cursor, Program& program) {
  const Place start = cursor.place();
  std::optional<int64_t> min;
  std::optional<int64_t> max;
  if (const char first = cursor.peek(); first == '-' || isDigit(first)) {
    min = takeInteger(cursor);
    cursor.expect("<=");
  }
  const std::string size = takePath(cursor);
  if (cursor.take("<=")) max = takeInteger(cursor);
  if (min && max && *min > *max) throw cursor.error(start, "the range is empty");
  program.ranges[size] = rangeBetween(min, max, program.origin);
}

}  // namespace

std::string_view takeTag(Cursor& cursor) { return cursor.takeDottedWords(); }

bool Appendix::startsAt(Cursor& cursor) {
  return cursor.peek() == '!' || isOneOf(cursor.peekKeyword(), {"pt2opt", "program", "package",
                                                                "range", "symbol", "operator"});
}

Appendix::Appendix(Cursor& cursor, Program& program, Sizes& sizes) {
  program = programFrom("");
  // How to read `range`, `symbol` and `operator` lines depends on the dialect and the schema. The
  // `program` line gives those, and comes later, so these lines wait for a second round.
  std::vector<Place> waiting;
  uint32_t allLines = 0;
  std::optional<uint32_t> asWritten;
  for (cursor.moveTo(0); cursor.skipEmptyLines();) {
    if (cursor.take("!")) {
      takeNote(cursor);
    } else if (cursor.takeWord("pt2opt")) {
      takeVersion(cursor);
    } else if (cursor.takeWord("program")) {
      asWritten = takeProgram(cursor, program);
    } else if (cursor.takeWord("package")) {
      manifest = takeJson(cursor);
    } else {
      const std::string_view keyword = cursor.peekKeyword();
      if (startsAt(cursor)) waiting.push_back(cursor.place());
      const std::string_view line = cursor.takeRestOfLine();
      if (keyword != "operator") allLines = fingerprintOf(line, allLines);
      if (keyword == "symbol")
        symbolLines = fingerprintOf(line.substr(0, line.find('#')), symbolLines);
    }
    cursor.expectLineEnd();
  }
  isEdited = asWritten != allLines;
  for (const Place place : waiting) {
    cursor.moveTo(place);
    const std::string_view keyword = cursor.takeWord();
    if (keyword == "range") takeRange(cursor, program);
    if (keyword == "symbol") sizes.takeSymbol(cursor);
    if (keyword == "operator") takeOperator(cursor, program);
    cursor.expectLineEnd();
  }
  if (isEdited) sizes.checkExamples(cursor);
}

void Appendix::takeNote(Cursor& cursor) {
  const Place start = cursor.place();
  const std::string_view tag = takeTag(cursor);
  const uint32_t operands = takeFingerprint(cursor);
  notes.try_emplace(tag, Note{start, operands, takeJson(cursor)});
}

uint32_t Appendix::takeProgram(Cursor& cursor, Program& program) {
  if (userInputs)
    throw cursor.error(cursor.place(), "a text holds one program, and this is the second");
  const uint32_t allLines = takeFingerprint(cursor);
  userInputs = takeFingerprint(cursor);
  const Place start = cursor.place();
  const std::string_view note = takeJson(cursor);
  program = cursor.blaming(start, [&] { return programFrom(note); });
  return allLines;
}

void Appendix::takeOperator(Cursor& cursor, const Program& program) {
  ParameterNames& names = operators[takeTarget(cursor, program)];
  names.clear();
  cursor.expect("(");
  cursor.takeList(")", [&] {
    const Place start = cursor.place();
    if (names.emplace_back(takeLabel(cursor)).size() > limits::kLabelBytes)
      throw cursor.error(start, "the name is longer than the limit");
  });
}

}  // namespace pt2opt::text
