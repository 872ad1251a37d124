#pragma once

#include <string>

#include "measure/cost.h"

namespace pt2opt {

struct Summary;
struct TargetReport;

/// "1.24 G", by powers of 1,000.
std::string formatFlops(int64_t flops);

/// The cost by module, with repeated layers counted as one; see modulePattern().
Cost::Parts byModulePattern(const Cost& cost);

/// What `inspect --cost` prints.
std::string toText(const Cost& cost, bool isWhole);
/// The page of `inspect --report`. `target` may be null.
std::string toHtml(const Summary& summary, const Cost& cost, const TargetReport* target);

}  // namespace pt2opt
