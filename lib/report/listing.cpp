#include "report/listing.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/table.h"

namespace pt2opt {

void Listing::sortByBars() {
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Row& row) { return std::ranges::max(row.bars); });
}

std::string toText(const Listing& listing, bool isWhole) {
  constexpr size_t kMostRows = 8;
  if (listing.rows.empty()) return "";
  const size_t shown = isWhole ? listing.rows.size() : std::min(listing.rows.size(), kMostRows);
  Table table(listing.alignment, 0);
  table.add(listing.headings);
  for (size_t i = 0; i < shown; ++i) table.add(listing.rows[i].cells);
  const size_t more = listing.rows.size() - shown;
  return "\n" + table.toString() + (more > 0 ? fmt::format("... {} more with -v\n", more) : "");
}

}  // namespace pt2opt
