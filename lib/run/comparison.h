#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/inputs.h"
#include "run/numbers.h"

namespace pt2opt {

/// How two programs behaved on the same inputs.
struct Comparison {
  /// A result, a user input that a call changed, or a buffer that one did.
  struct Subject {
    std::string name;
    Difference difference;
  };

  struct Divergence {
    std::string node;
    std::string op;
    std::string sourceLine;
    Difference difference;
  };

  bool isEqual() const { return failedOn.empty(); }

  Tolerance tolerance;
  int calls = 0;
  std::vector<Subject> subjects;
  /// The call on which they first differed; empty if none.
  std::string failedOn;
  /// The first value of the second program that differs from its namesake in the first.
  std::optional<Divergence> divergence;
  /// Generated inputs on which the first program failed, each with the cause.
  std::vector<std::string> skipped;
};

struct NamedProgram {
  const Program& program;
  std::string label;
};

/// Calls both twice on each batch, with the same seed, and overwrites the results in between as a
/// caller may. It stops at the first difference. Throws an input error if either cannot be run.
Comparison compare(const NamedProgram& a, const NamedProgram& b, const std::vector<Batch>& batches,
                   const Tolerance& tolerance, Backend& backend);

/// One line: "equal bit for bit over 4 calls of the program".
std::string verdictOf(const Comparison& comparison);
std::string toText(const Comparison& comparison);
/// As schemas/verify.schema.json describes.
std::string toJson(const Comparison& comparison);

}  // namespace pt2opt
