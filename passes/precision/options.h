#pragma once

#include <vector>

#include "pass/rewriter.h"

/// The options that both passes on precision have.
namespace pt2opt::passes {

std::vector<OptionSpec> withBarAndKeep(std::vector<OptionSpec> own);

/// Throws a usage error for a demand that is out of its range.
Bar barOf(const Options& options);

void warnOfIdleKeeps(Rewriter& rewriter, const Options& options);

}  // namespace pt2opt::passes
