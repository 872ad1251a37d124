#pragma once

#include <string>

#include "measure/trace.h"

namespace pt2opt {

class Page;

/// Whether the results are finite, and if not, which call is to blame.
void addVerdict(Page& page, const Trace& trace);
/// The culprits and the large values, by source line.
void addFindings(Page& page, const Trace& trace);

/// The page of `trace --report`.
std::string toHtml(const Trace& trace, const std::string& path);

}  // namespace pt2opt
