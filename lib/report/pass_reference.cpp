#include "report/pass_reference.h"

#include <fmt/format.h>

#include <utility>

#include "analysis/reason.h"
#include "report/table.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::string wrapped(std::string_view paragraph, size_t indent = 0) {
  constexpr size_t kWidth = 100;
  std::string text;
  std::string line;
  for (const std::string_view word : split(paragraph, ' ')) {
    if (!line.empty() && line.size() + 1 + word.size() > kWidth)
      text += std::exchange(line, "") + "\n";
    line.append(line.empty() ? indent : 1, ' ').append(word);
  }
  return text + line + "\n";
}

std::string usageOf(const OptionSpec& option) {
  return option.name + "=" + (option.type == OptionSpec::Type::Flag ? "true" : option.placeholder);
}

std::string helpOf(const OptionSpec& option) {
  return option.help + (option.type == OptionSpec::Type::List ? ". Repeatable" : "");
}

}  // namespace

std::string passList(const PassTable& table) {
  Table passes("ll");
  for (const Pass& pass : table.passes) passes.add({pass.name, pass.summary});
  Table pipelines("ll");
  for (const NamedPipeline& pipeline : table.pipelines) {
    pipelines.add({pipeline.name, pipeline.summary});
    if (!pipeline.passes.empty()) pipelines.add({"", pipeline.passes});
  }
  return "passes\n" + passes.toString() + "pipelines\n" + pipelines.toString() +
         "\n`pt2opt passes NAME` shows the options of one.\n";
}

std::string passHelp(const PassTable& table) {
  std::string text;
  for (const Pass& pass : table.passes) {
    text += fmt::format("{}: {}\n\n{}\nexactness: {}\n", pass.name, pass.summary,
                        wrapped(pass.description), nameOf(pass.exactness));
    for (const OptionSpec& option : pass.options) {
      text += fmt::format("\n  {}{}\n{}", usageOf(option),
                          option.fallback.empty() ? "" : "  (default: " + option.fallback + ")",
                          wrapped(helpOf(option), 6));
    }
  }
  for (const NamedPipeline& pipeline : table.pipelines)
    text += fmt::format("{}: {}\n{}", pipeline.name, pipeline.summary, wrapped(pipeline.passes, 2));
  return text;
}

std::string passManual(const PassTable& table) {
  std::string text =
      "<!-- Generated from the pass table by `make docs`. -->\n# Passes\n\n" +
      wrapped(
          "[Commands](commands.md#pipelines) has the pipeline syntax. Every pass but `set-weights` "
          "works with no options, alone and in any order. Each removes the calls and tensors that "
          "it "
          "orphans. Generated names are FQNs, and get a numeric "
          "suffix when taken. A named pipeline repeats until it changes nothing more.") +
      "\n| Pipeline | For | Passes |\n|---|---|---|\n";
  for (const NamedPipeline& pipeline : table.pipelines) {
    text += fmt::format("| `{}` | {} | {} |\n", pipeline.name, pipeline.summary,
                        replaceAll(pipeline.passes, ",", ", "));
  }
  for (const Pass& pass : table.passes) {
    text += fmt::format("\n## {}\n\n{}", pass.name,
                        wrapped(fmt::format("{}. {} Exactness: `{}`.", pass.summary,
                                            pass.description, nameOf(pass.exactness))));
    if (!pass.options.empty()) text += "\n| Option | Default | |\n|---|---|---|\n";
    for (const OptionSpec& option : pass.options) {
      text += fmt::format("| `{}` | {} | {} |\n", replaceAll(usageOf(option), "|", "\\|"),
                          option.fallback, helpOf(option));
    }
  }
  text +=
      "\n## Reasons\n\nThe `reason` of a remark whose `action` is `kept`.\n\n| Code | Meaning | "
      "What would change it |\n|---|---|---|\n";
  for (int code = 1; code <= static_cast<int>(kLastReason); ++code) {
    const ReasonText& reason = describe(static_cast<Reason>(code));
    text += fmt::format("| `{}` | {} | {} |\n", reason.code, reason.meaning, reason.remedy);
  }
  return text;
}

}  // namespace pt2opt
