#pragma once

#include <string>
#include <vector>

namespace pt2opt {

/// A table that can go to the terminal or into a page. All its text is shown as text.
struct Listing {
  struct Row {
    std::vector<std::string> cells;
    /// The lengths of the bars that a page draws beside the cells, scaled to the longest in the
    /// listing. Two bars stand for before and after.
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

/// The table after a blank line, with only its first rows unless `isWhole`. Empty if it has no
/// rows.
std::string toText(const Listing& listing, bool isWhole);

}  // namespace pt2opt
