#pragma once

#include <string>
#include <vector>

#include "check/check.h"
#include "measure/cost.h"
#include "pass/log.h"
#include "report/summary.h"
#include "report/target_report.h"

namespace pt2opt {

/// What one `rewrite` did.
struct Report {
  /// Over all programs.
  Figures before() const;
  Figures after() const;
  ParameterChanges parameters() const;
  std::vector<const Remark*> remarks() const;
  std::vector<std::string> notes() const;

  std::string input;
  std::string output;
  /// One per program.
  std::vector<Log> logs;
  Census censusBefore;
  Census censusAfter;
  Cost costBefore;
  Cost costAfter;
  /// One per program, with `--check`.
  std::vector<CheckVerdict> checks;
  /// One per program, with `--for`.
  std::vector<TargetReport> targets;
};

/// The before/after table, what became of the parameters, and why constant calls were left.
std::string toText(const Report& report);
/// One line, without a newline, on what became of the parameters; empty if all are still there.
std::string parameterText(const Report& report);
/// One line for each reason that a pass had to keep calls or tensors, with the first few names.
std::vector<std::string> explanations(const Report& report);
/// The time and the effect of each pass.
std::string timingText(const Report& report);
/// One page that needs no network.
std::string toHtml(const Report& report);

/// "-41%"; empty if nothing changed.
std::string percentChange(int64_t before, int64_t after);

}  // namespace pt2opt
