#include "report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/text.h"

namespace pt2opt {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --before: #9aa5b1; --after: #2f7ed8; --good: #2b8a3e; --alarm: #d9480f; --rule: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.05rem; margin: 1.6rem 0 .5rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .15rem .5rem; border-bottom: 1px solid var(--rule); vertical-align: top; }
th { position: sticky; top: 0; background: Canvas; white-space: nowrap; }
.r { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
td.l { font: 12px/1.7 ui-monospace, monospace; overflow-wrap: normal; }
td.long { overflow-wrap: anywhere; min-width: 9rem; }
.scroll { max-height: 24rem; overflow: auto; } section .scroll { max-height: 80vh; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(34rem, 100%), 1fr)); gap: 0 2.5rem; }
.figures { display: flex; flex-wrap: wrap; gap: 1rem; margin: 1rem 0; }
.figures div, .verdict { border: 1px solid var(--rule); border-radius: .5rem; padding: .6rem 1.1rem; }
.figures b { display: block; font-size: 1.35rem; }
.verdict { border-left: .4rem solid var(--before); margin: 1rem 0; } .verdict b { font-size: 1.1rem; }
.verdict.good { border-left-color: var(--good); } .verdict.bad { border-left-color: var(--alarm); }
.chart { width: 14%; min-width: 4rem; vertical-align: middle; } .bar { height: 6px; margin: 1px 0; background: var(--after); }
.bar:first-child:not(:only-child) { background: var(--before); }
.alarm .bar { background: var(--alarm); } .alarm td:first-child { color: var(--alarm); }
svg { font-size: 12px; fill: currentColor; } .grid { stroke: var(--rule); } .level { stroke: var(--good); stroke-dasharray: 5 4; }
polyline { fill: none; stroke: var(--before); } circle { fill: var(--after); } circle.marked { fill: var(--alarm); }
input, select { font: inherit; padding: .25rem; margin: 0 .5rem .5rem 0; }
</style>
)";

constexpr std::string_view kFilterScript = R"(<script>
for (const section of document.querySelectorAll("section")) {
  const [words, kind, count] = ["input", "select", "span"].map(tag => section.querySelector(tag));
  const rows = [...section.querySelectorAll("tbody tr")];
  const filter = () => {
    const wanted = words.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase();
      row.hidden = !wanted.every(word => text.includes(word)) || (kind.value !== "" && row.cells[0].textContent !== kind.value);
    }
    count.textContent = `${rows.filter(row => !row.hidden).length} of ${rows.length}`;
  };
  words.oninput = kind.onchange = filter;
  filter();
}
</script>
)";

/// Only a cell with a long name may wrap in the middle of a word.
std::string cellOf(std::string_view text, char alignment) {
  constexpr size_t kLong = 28;
  return fmt::format(R"(<td class="{}{}">{}</td>)", alignment, text.size() > kLong ? " long" : "",
                     escapedHtml(text));
}

std::string tableOf(const Listing& listing) {
  double longest = 0;
  for (const Listing::Row& row : listing.rows) {
    for (const double bar : row.bars) longest = std::max(longest, bar);
  }
  std::string html = "<table><thead><tr>";
  for (size_t i = 0; i < listing.headings.size(); ++i)
    html +=
        fmt::format("<th class={}>{}", listing.alignment.at(i), escapedHtml(listing.headings[i]));
  html += longest > 0 ? "<th></thead><tbody>\n" : "</thead><tbody>\n";
  for (const Listing::Row& row : listing.rows) {
    html += row.isAlarming ? "<tr class=alarm>" : "<tr>";
    for (size_t i = 0; i < row.cells.size(); ++i)
      html += cellOf(row.cells[i], listing.alignment.at(i));
    if (longest > 0) html += "<td class=chart>";
    for (size_t i = 0; longest > 0 && i < row.bars.size(); ++i)
      html += fmt::format(R"(<div class=bar style="width:{:.1f}%"></div>)",
                          100 * row.bars[i] / longest);
    html += "\n";
  }
  return html + "</tbody></table>";
}

}  // namespace

std::string escapedHtml(std::string_view text) {
  std::string html;
  for (const char letter : printable(text))
    html += contains("&<>\"'", {&letter, 1}) ? fmt::format("&#{};", static_cast<int>(letter))
                                             : std::string(1, letter);
  return html;
}

Page::Page(std::string_view title)
    : html_(fmt::format("{0}<title>pt2opt: {1}</title>\n<h1>{1}</h1>\n", kHead,
                        escapedHtml(title))) {}

void Page::verdict(Tone tone, std::string_view answer, const std::vector<std::string>& details) {
  constexpr std::array kClasses = {"plain", "good", "bad"};
  html_ += fmt::format(R"(<div class="verdict {}"><b>{}</b>)",
                       kClasses.at(static_cast<size_t>(tone)), escapedHtml(answer));
  for (const std::string& detail : details) {
    if (!detail.empty()) html_ += "<br>" + escapedHtml(detail);
  }
  html_ += "</div>\n";
}

void Page::figures(const std::vector<Figure>& figures) {
  html_ += "<div class=figures>";
  for (const auto& [name, value, remark] : figures)
    html_ += fmt::format("<div>{}<b>{}</b>{}</div>", escapedHtml(name), escapedHtml(value),
                         escapedHtml(remark));
  html_ += "</div>\n";
}

void Page::paragraph(std::string_view text) {
  if (!text.empty()) html_ += "<p>" + escapedHtml(text) + "</p>\n";
}

void Page::listings(const std::vector<Listing>& listings) {
  html_ += "<div class=columns>";
  for (const Listing& listing : listings) {
    if (listing.rows.empty()) continue;
    html_ += fmt::format("<div><h2>{}</h2><div class=scroll>{}</div></div>\n",
                         escapedHtml(listing.title), tableOf(listing));
  }
  html_ += "</div>\n";
}

void Page::plot(const Plot& plot, const Listing& figures) {
  if (plot.points.empty()) return;
  html_ += fmt::format(
      "<div class=columns><div><h2>{}</h2>{}</div><div><h2>{}</h2><div "
      "class=scroll>{}</div></div></div>\n",
      escapedHtml(plot.title), toSvg(plot), escapedHtml(figures.title), tableOf(figures));
}

void Page::searchable(const Listing& listing) {
  if (listing.rows.empty()) return;
  std::set<std::string> kinds;
  for (const Listing::Row& row : listing.rows) kinds.insert(row.cells.front());
  html_ += fmt::format(
      "<section><h2>{0}</h2><input type=search placeholder=Filter aria-label=Filter>"
      R"(<select aria-label="{1}"><option value="">any {1})",
      escapedHtml(listing.title), escapedHtml(listing.headings.front()));
  for (const std::string& kind : kinds) html_ += "<option>" + escapedHtml(kind);
  html_ += fmt::format("</select><span></span>\n<div class=scroll>{}</div></section>\n",
                       tableOf(listing));
}

std::string Page::finish() const { return fmt::format("{}{}</html>\n", html_, kFilterScript); }

}  // namespace pt2opt
