#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/listing.h"
#include "report/plot.h"

namespace pt2opt {

/// An HTML page that needs no network. It takes only text, and escapes all of it, so that no name
/// from a file can become markup.
class Page {
 public:
  enum class Tone : uint8_t { Plain, Good, Bad };

  /// A number to read at a glance.
  struct Figure {
    std::string name;
    std::string value;
    std::string remark = {};
  };

  explicit Page(std::string_view title);

  /// A box with an answer, and lines that back it up.
  void verdict(Tone tone, std::string_view answer, const std::vector<std::string>& details = {});
  void figures(const std::vector<Figure>& figures);
  void paragraph(std::string_view text);
  /// Listings side by side where there is room. A long one scrolls, and an empty one is left out.
  void listings(const std::vector<Listing>& listings);
  /// A plot, with its figures beside it. One without points is left out.
  void plot(const Plot& plot, const Listing& figures);
  /// A listing with a search box, and a menu of what is in its first column.
  void searchable(const Listing& listing);

  std::string finish() const;

 private:
  std::string html_;
};

/// `text` as markup that shows just that.
std::string escapedHtml(std::string_view text);

}  // namespace pt2opt
