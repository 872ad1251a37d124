#pragma once

#include <fmt/format.h>

#include "pass/rewriter.h"

/// The options that both passes on precision have.
namespace pt2opt::passes {

inline OptionSpec keepOption() {
  return {"keep", OptionSpec::Type::List, "GLOB", "",
          "Leave these calls and tensors as they are, by operator, name or module"};
}

inline void warnOfIdleKeeps(Rewriter& rewriter, const Options& options) {
  for (const std::string& glob : idleGlobs(options.list("keep"), rewriter.program()))
    rewriter.report().warn(fmt::format("keep={} matches nothing", glob));
}

}  // namespace pt2opt::passes
