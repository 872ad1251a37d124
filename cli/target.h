#pragma once

#include "cli/commands.h"
#include "report/target_report.h"

namespace pt2opt::cli {

/// Assesses the program for `target`, and offers `legalize` only where it has helped on a copy.
/// `source` names the program in the commands of the remedies.
TargetReport reportOn(const Program& program, const Target& target, const SourceFlags& source);

/// The same for the result of `rewrite --for`, where `legalize` has done what it can. The remedies
/// start from `output`, unless that is empty or will not be written.
TargetReport reportOnRewritten(const Program& program, const Target& target,
                               const SourceFlags& source, const std::string& output);

}  // namespace pt2opt::cli
