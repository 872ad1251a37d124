#pragma once

#include <string>
#include <vector>

#include "assess/assessment.h"

namespace pt2opt {

class Page;

/// An assessment, with what it takes to spell its remedies as commands.
struct TargetReport {
  /// A command line that can be pasted into a shell; empty if there is no remedy.
  std::string commandFor(const Remedy& remedy) const;
  /// One command with the remedies of all findings; empty unless several have one.
  std::string commandForAll() const;

  Assessment assessment;
  /// The arguments that name the program: its path, and flags such as `--weights`.
  std::vector<std::string> source;
};

/// "for xnnpack, by the facts of ExecuTorch 1.6.0: fine".
std::string headlineOf(const Assessment& assessment);
/// "97.5% of the FLOPs are in XNNPACK, in 3 or more pieces"; empty without a delegate.
std::string delegationOf(const Assessment& assessment);

/// The findings, and what could not be judged.
std::string findingsText(const TargetReport& report);
/// What `inspect --for` prints.
std::string toText(const TargetReport& report, bool isWhole);
void addTarget(Page& page, const TargetReport& report);

}  // namespace pt2opt
