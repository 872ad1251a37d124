#include "report/cost_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/printer.h"
#include "report/page.h"
#include "report/summary.h"
#include "report/table.h"
#include "report/target_report.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::string sizeOrBlank(int64_t bytes) { return bytes == 0 ? "" : formatSize(bytes); }

Listing listingOf(const std::string& kind, const Cost::Parts& parts, int64_t allFlops) {
  std::vector<std::pair<std::string, Cost::Part>> sorted(parts.begin(), parts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) {
    return std::pair(entry.second.flops, entry.second.stateBytes + entry.second.resultBytes);
  });
  Listing listing{"Cost by " + kind, {kind, "calls", "FLOPs", "", "state", "allocates"}, "lrrrrr"};
  for (const auto& [name, part] : sorted) {
    const auto flops = static_cast<double>(part.flops);
    listing.rows.push_back(
        {{name, withCommas(part.calls), flops == 0 ? "" : formatFlops(part.flops),
          flops == 0 ? "" : percentOf(flops, static_cast<double>(allFlops)),
          sizeOrBlank(part.stateBytes), sizeOrBlank(part.resultBytes)},
         {flops}});
  }
  return listing;
}

std::vector<Page::Figure> figuresOf(const Cost& cost) {
  std::vector<std::string> symbols;
  for (const auto& [symbol, value] : cost.symbols)
    symbols.push_back(symbol + " = " + toString(value));
  const int64_t all =
      saturatingAdd(saturatingAdd(cost.stateBytes, cost.inputBytes), cost.peakActivationBytes);
  std::vector<Page::Figure> figures = {
      {"FLOPs", formatFlops(cost.flops), symbols.empty() ? "" : "with " + join(symbols, ", ")},
      {"state", formatSize(cost.stateBytes)},
      {"inputs", formatSize(cost.inputBytes)},
      {"peak of activations", formatSize(cost.peakActivationBytes),
       cost.peakAt ? "at " + toString(*cost.peakAt) : ""},
      {"memory in all", formatSize(all)}};
  if (cost.peakIntegerBytes) {
    figures.push_back({"peak of int8 activations", formatSize(*cost.peakIntegerBytes),
                       cost.integerPeakAt ? "at " + toString(*cost.integerPeakAt) : ""});
  }
  return figures;
}

Listing signatureOf(const Program& program) {
  Listing listing{"Inputs and outputs", {"", "name", "type"}, "lll"};
  for (const Value* input : program.inputsOfKind(InputKind::User))
    listing.rows.push_back({{"input", input->name(), toString(input->type())}});
  auto spec = program.outputSpecs.begin();
  for (const NamedArgument& output : program.graph().outputs()) {
    const Value* value = output.argument.value();
    listing.rows.push_back({{std::string(nameOf((spec++)->kind)), toString(output.argument),
                             value != nullptr ? toString(value->type()) : ""}});
  }
  return listing;
}

Listing tensorsOf(const Summary& summary) {
  Listing listing{"Stored tensors", {"kind", "name", "type", "bytes", ""}, "lllrl"};
  for (const Summary::TensorEntry& entry : summary.tensors) {
    const int64_t bytes = bytesOfElements(*entry.stored);
    listing.rows.push_back(
        {{std::string(entry.input != nullptr ? nameOf(entry.input->spec()->kind) : "other"),
          entry.fqn, typeOf(*entry.stored), formatSize(bytes),
          !entry.tiedTo.empty() ? "tied to " + entry.tiedTo
          : entry.isUsed        ? ""
                                : "unused"},
         {static_cast<double>(bytes)}});
  }
  listing.sortByBars();
  return listing;
}

}  // namespace

std::string formatFlops(int64_t flops) {
  if (flops < 1000) return std::to_string(flops);
  auto number = static_cast<double>(flops) / 1000;
  std::string_view prefixes = "kMGTPE";
  while (number >= 999.5) {
    number /= 1000;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.3g} {}", number, prefixes.front());
}

Cost::Parts byModulePattern(const Cost& cost) {
  Cost::Parts parts;
  for (const auto& [path, part] : cost.modules) parts[modulePattern(path)].include(part);
  return parts;
}

std::string toText(const Cost& cost, bool isWhole) {
  Table figures("lrl", 0);
  for (const auto& [name, value, remark] : figuresOf(cost)) figures.add({name, value, remark});
  std::string text = figures.toString();
  for (const std::string& gap : cost.uncounted) text += "not counted: " + printable(gap) + "\n";
  return text + toText(listingOf("operator", cost.operators, cost.flops), isWhole) +
         toText(listingOf("module", byModulePattern(cost), cost.flops), isWhole);
}

std::string toHtml(const Summary& summary, const Cost& cost, const TargetReport* target) {
  Page page(summary.path);
  page.paragraph(originOf(summary));
  if (target != nullptr) addTarget(page, *target);
  page.figures(figuresOf(cost));
  for (const std::string& gap : cost.uncounted) page.paragraph("Not counted: " + gap);
  page.listings({listingOf("module", byModulePattern(cost), cost.flops)});
  page.listings({listingOf("operator", cost.operators, cost.flops)});
  page.listings({signatureOf(summary.program)});
  page.searchable(tensorsOf(summary));
  return page.finish();
}

}  // namespace pt2opt
