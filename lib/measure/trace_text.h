#pragma once

#include <string>
#include <vector>

#include "measure/trace.h"

namespace pt2opt {

/// What a culprit did: "overflows float16, giving 12 infs".
std::string deedOf(const Culprit& culprit);
/// That with its place and the results that it reaches, but without its source line.
std::string toString(const Culprit& culprit);

/// Findings that come from one line of source, as those of repeated layers do. Its first one speaks
/// for it.
template <class Finding>
using Group = std::vector<const Finding*>;

/// The culprits that reach a result; those that do not, but overflow; and the rest.
struct CulpritGroups {
  explicit CulpritGroups(const Trace& trace);

  std::vector<Group<Culprit>> harmful;
  std::vector<Group<Culprit>> overflows;
  std::vector<Group<Culprit>> harmless;
};

/// The values above the threshold, the largest first.
std::vector<Group<Trace::Range>> largeValuesOf(const Trace& trace);

/// Unless `isWhole`, long lists are cut and harmless culprits are only counted.
std::string toText(const Trace& trace, bool isWhole);

}  // namespace pt2opt
