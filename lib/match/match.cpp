#include "match/match.h"

#include <algorithm>

namespace pt2opt::match {

const Bound& Match::operator[](std::string_view name) const {
  return names.at(std::ranges::find(clause->names, name) - clause->names.begin()).value();
}

bool Match::contains(const Node& call) const { return std::ranges::count(calls, &call) != 0; }

}  // namespace pt2opt::match
