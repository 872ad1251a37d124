#include "passes/precision/options.h"

#include <fmt/format.h>

namespace pt2opt::passes {

std::vector<OptionSpec> withBarAndKeep(std::vector<OptionSpec> own) {
  using enum OptionSpec::Type;
  own.insert(
      own.end(),
      {{"min-snr", Number, "DB", "", "A bar: the least signal-to-noise ratio of each float result"},
       {"min-cosine", Number, "X", "", "A bar: the least cosine of each float result"},
       {"max-kl", Number, "X", "",
        "A bar for logits: the largest mean KL divergence of their softmax"},
       {"min-top1", Number, "X", "",
        "A bar for logits: the least share of rows that keep their argmax"},
       {"keep", List, "GLOB", "",
        "Leave these calls and tensors as they are, by operator, name or module"}});
  return own;
}

Bar barOf(const Options& options) {
  constexpr double kLargest = 1000;
  const auto demand = [&](std::string_view name, double least,
                          double most) -> std::optional<double> {
    if (options.text(name).empty()) return std::nullopt;
    const double number = options.number(name);
    if (number < least || number > most)
      throw usageError(fmt::format("{} has to be from {:g} to {:g}", name, least, most));
    return number;
  };
  return {.minCosine = demand("min-cosine", 0, 1),
          .minSnr = demand("min-snr", -kLargest, kLargest),
          .maxKl = demand("max-kl", 0, kLargest),
          .minTop1 = demand("min-top1", 0, 1)};
}

void warnOfIdleKeeps(Rewriter& rewriter, const Options& options) {
  for (const std::string& glob : idleGlobs(options.list("keep"), rewriter.program()))
    rewriter.report().warn(fmt::format("keep={} matches nothing", glob));
}

}  // namespace pt2opt::passes
