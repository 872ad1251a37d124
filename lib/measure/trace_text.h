#pragma once

#include <string>
#include <vector>

#include "measure/trace.h"

namespace pt2opt {

/// What a culprit did: "overflows float16, giving 12 infs".
std::string deedOf(const Culprit& culprit);
/// deedOf() with the site of the culprit and the results that it reaches, but no source line.
std::string toString(const Culprit& culprit);

/// Findings that come from one line of source, as those of repeated layers do. Reports show the
/// first, and count the rest.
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
