#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pt2opt {

/// Rows of text in aligned columns, safe to show on a terminal.
class Table {
 public:
  /// One letter per column: 'l' or 'r' for the side that it is aligned to.
  explicit Table(std::string_view alignment, size_t indent = 2)
      : alignment_(alignment), indent_(indent) {}

  void add(std::vector<std::string> cells);
  bool empty() const { return rows_.empty(); }
  std::string toString() const;

 private:
  std::string alignment_;
  size_t indent_;
  std::vector<std::vector<std::string>> rows_;
};

/// "1,234,567".
std::string withCommas(int64_t number);
/// "12.5%"; empty if the whole is nothing.
std::string percentOf(double part, double whole);

}  // namespace pt2opt
