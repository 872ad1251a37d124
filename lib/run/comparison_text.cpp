#include "run/comparison_text.h"

#include <fmt/format.h>

#include "io/encoding/json_writer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

void writeDifference(JsonWriter& json, const Difference& difference) {
  json.key("equal").boolean(difference.fault.empty());
  json.key("max_abs_error").real(difference.mostAbsolute);
  json.key("max_rel_error").real(difference.mostRelative);
  json.key("difference").string(difference.fault);
}

}  // namespace

std::string verdictOf(const Comparison& comparison) {
  const Tolerance& tolerance = comparison.tolerance;
  const std::string strictness =
      tolerance.isExact()
          ? "bit for bit"
          : fmt::format("within rtol {:g} and atol {:g}", tolerance.relative, tolerance.absolute);
  std::string verdict =
      comparison.isEqual()
          ? fmt::format("equal {} over {} of the program", strictness,
                        counted(comparison.calls, "call"))
          : fmt::format("not equal {}: they differ in {}", strictness, comparison.failedOn);
  if (comparison.ranOnOtherSeries) verdict += fmt::format(", on LibTorch {}", libTorchVersion());
  if (!comparison.stubbed.empty()) verdict += ", without running " + join(comparison.stubbed, ", ");
  return printable(verdict);
}

std::string toText(const Comparison& comparison) {
  std::string text;
  const auto line = [&](const std::string& content) { text += printable(content) + "\n"; };
  for (const auto& [name, difference] : comparison.subjects) {
    std::vector<std::string> parts = {name};
    // A difference of type has no size.
    if (difference.fault.empty() || difference.mostAbsolute != 0) {
      parts.push_back(fmt::format("largest error {:.3g} (relative {:.3g})", difference.mostAbsolute,
                                  difference.mostRelative));
    }
    if (!difference.fault.empty()) parts.push_back(difference.fault);
    line(join(parts, ": "));
  }
  for (const Comparison::Skip& skip : comparison.skipped) line("skipped " + skip.text);
  for (const std::string& unchecked : comparison.unchecked) line("not checked: " + unchecked);
  if (const auto& divergence = comparison.divergence) {
    line(fmt::format("they part at '{}' ({}): {}", divergence->node, divergence->op,
                     divergence->difference.fault));
    if (!divergence->sourceLine.empty()) line("  at " + divergence->sourceLine);
  }
  line(verdictOf(comparison));
  return text;
}

std::string toJson(const Comparison& comparison) {
  JsonWriter json;
  json.object([&] {
    json.key("equal").boolean(comparison.isEqual());
    json.key("rtol").real(comparison.tolerance.relative);
    json.key("atol").real(comparison.tolerance.absolute);
    json.key("calls").integer(comparison.calls);
    json.key("libtorch_version").string(libTorchVersion());
    json.key("outputs").array(comparison.subjects, [&](const Comparison::Subject& subject) {
      json.object([&] {
        json.key("name").string(subject.name);
        writeDifference(json, subject.difference);
      });
    });
    comparison.isEqual() ? json.key("failed_on").null()
                         : json.key("failed_on").string(comparison.failedOn);
    json.key("first_divergence");
    if (const auto& divergence = comparison.divergence) {
      json.object([&] {
        json.key("node").string(divergence->node);
        json.key("op").string(divergence->op);
        json.key("source").string(divergence->sourceLine);
        writeDifference(json, divergence->difference);
      });
    } else {
      json.null();
    }
    json.key("skipped").array(comparison.skipped,
                              [&](const Comparison::Skip& skip) { json.string(skip.text); });
    json.key("stubbed").array(comparison.stubbed, [&](const std::string& op) { json.string(op); });
    json.key("unchecked").array(comparison.unchecked, [&](const std::string& text) {
      json.string(text);
    });
  });
  return json.finish() + "\n";
}

}  // namespace pt2opt
