#pragma once

#include <string>
#include <vector>

namespace pt2opt {

/// A table that can go to the terminal or into a page. All its text is shown as text.
struct Listing {
  struct Row {
    std::vector<std::string> cells;
    /// What a page draws beside them, to the scale of the longest bar. Two are before and after.
    std::vector<double> bars = {};
    bool isAlarming = false;
  };

  /// Puts the rows with the longest bars first.
  void sortByBars();

  std::string title;
  std::vector<std::string> headings;
  /// One letter per column: 'l' for names, 'r' for numbers.
  std::string alignment;
  std::vector<Row> rows = {};
};

/// With a blank line before it, and only the first rows unless `isWhole`. Empty if it has none.
std::string toText(const Listing& listing, bool isWhole);

}  // namespace pt2opt
