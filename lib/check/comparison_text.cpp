#include "check/comparison_text.h"

#include <fmt/format.h>

#include <cmath>

#include "check/accuracy.h"
#include "io/encoding/json_writer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

void writeOptional(JsonWriter& json, std::optional<double> number) {
  number ? json.real(*number) : json.null();
}

void writeDifference(JsonWriter& json, const Difference& difference) {
  json.key("equal").boolean(difference.fault.empty());
  json.key("max_abs_error").real(difference.mostAbsolute);
  json.key("max_rel_error").real(difference.mostRelative);
  writeOptional(json.key("cosine"), difference.cosine);
  writeOptional(json.key("snr_db"), difference.snrDecibels);
  writeOptional(json.key("top1"), difference.top1);
  writeOptional(json.key("kl"), difference.kl);
  json.key("nan_on_both_sides").boolean(difference.hasNanOnBothSides);
  json.key("difference").string(difference.fault);
}

std::string strictnessOf(const Tolerance& tolerance) {
  std::vector<std::string> bounds;
  if (tolerance.boundsElements())
    bounds.push_back(
        fmt::format("rtol {:g} and atol {:g}", tolerance.relative, tolerance.absolute));
  if (tolerance.leastCosine) bounds.push_back(fmt::format("cosine {:g}", *tolerance.leastCosine));
  if (tolerance.leastSnr) bounds.push_back(fmt::format("SNR {:g} dB", *tolerance.leastSnr));
  if (tolerance.mostKl) bounds.push_back(fmt::format("KL {:g}", *tolerance.mostKl));
  if (tolerance.leastTop1) bounds.push_back(fmt::format("top-1 {:g}", *tolerance.leastTop1));
  if (!bounds.empty()) return "within " + join(bounds, " and ");
  return tolerance.ignoresDType ? "number for number" : "bit for bit";
}

std::string lineOf(const Comparison::Subject& subject) {
  const Difference& difference = subject.difference;
  std::vector<std::string> parts = {subject.name};
  // A difference of sizes or of nesting has no figures.
  if (difference.fault.empty() || difference.mostAbsolute != 0) {
    std::string& figures =
        parts.emplace_back(fmt::format("largest error {:.3g} (relative {:.3g})",
                                       difference.mostAbsolute, difference.mostRelative));
    const AccuracyText accuracy(difference);
    for (const auto& [name, figure] : {std::pair("cosine", accuracy.cosine),
                                       {"SNR", accuracy.snr},
                                       {"KL", accuracy.kl},
                                       {"top-1", accuracy.top1}}) {
      if (difference.mostAbsolute != 0 && !figure.empty())
        figures += fmt::format(", {} {}", name, figure);
    }
  }
  if (!difference.fault.empty()) parts.push_back(difference.fault);
  return printable(join(parts, ": ")) + "\n";
}

}  // namespace

AccuracyText::AccuracyText(const Difference& difference) {
  // Rounded down, so that nothing short of perfect reads as 1 or as 100%.
  if (difference.cosine) cosine = fmt::format("{:.6f}", std::floor(*difference.cosine * 1e6) / 1e6);
  if (difference.snrDecibels) snr = fmt::format("{:.1f} dB", *difference.snrDecibels);
  if (difference.kl) kl = fmt::format("{:.3g}", *difference.kl);
  if (difference.top1) top1 = fmt::format("{:g}%", std::floor(*difference.top1 * 1000) / 10);
}

std::string figuresOf(const Comparison& comparison) {
  std::string text;
  for (const Comparison::Subject& subject : comparison.subjects) {
    if (subject.difference.mostAbsolute != 0) text += lineOf(subject);
  }
  return text;
}

std::string nanWarningOf(const Comparison& comparison) {
  std::vector<std::string> names;
  for (const auto& [name, difference] : comparison.subjects) {
    if (difference.hasNanOnBothSides) names.push_back(name);
  }
  if (names.empty()) return "";
  return fmt::format(
      "both programs give NaN in {}, where agreeing proves little; `pt2opt trace` "
      "finds its cause",
      listSome(names));
}

std::string verdictOf(const Comparison& comparison) {
  const std::string strictness = strictnessOf(comparison.tolerance);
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
  for (const Comparison::Subject& subject : comparison.subjects) text += lineOf(subject);
  for (const Comparison::Skip& skip : comparison.skipped) line("skipped " + skip.text);
  for (const std::string& unchecked : comparison.unchecked) line("not checked: " + unchecked);
  if (const auto& divergence = comparison.divergence) {
    line(fmt::format("they part at '{}' ({}): {}", divergence->node, divergence->op,
                     divergence->difference.fault));
    if (!divergence->sourceLine.empty()) line("  at " + divergence->sourceLine);
  }
  if (const std::string flags = acceptingFlags(comparison.worst, comparison.tolerance);
      !flags.empty())
    line("they would pass with " + flags);
  line(verdictOf(comparison));
  return text;
}

std::string toJson(const Comparison& comparison) {
  JsonWriter json;
  json.object([&] {
    json.key("equal").boolean(comparison.isEqual());
    json.key("rtol").real(comparison.tolerance.relative);
    json.key("atol").real(comparison.tolerance.absolute);
    writeOptional(json.key("min_cosine"), comparison.tolerance.leastCosine);
    writeOptional(json.key("min_snr"), comparison.tolerance.leastSnr);
    writeOptional(json.key("max_kl"), comparison.tolerance.mostKl);
    writeOptional(json.key("min_top1"), comparison.tolerance.leastTop1);
    json.key("ignore_dtype").boolean(comparison.tolerance.ignoresDType);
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
