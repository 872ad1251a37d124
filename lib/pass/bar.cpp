#include "pass/bar.h"

#include <fmt/format.h>

#include <vector>

#include "support/text.h"

namespace pt2opt {

std::string toString(const Bar& bar) {
  std::vector<std::string> options;
  for (const auto& [name, demand] : {std::pair("min-snr", bar.minSnr),
                                     {"min-cosine", bar.minCosine},
                                     {"max-kl", bar.maxKl},
                                     {"min-top1", bar.minTop1}}) {
    if (demand) options.push_back(fmt::format("{}={}", name, *demand));
  }
  return join(options, ":");
}

}  // namespace pt2opt
