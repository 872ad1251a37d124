#include "report/pass_reference.h"

#include <fmt/format.h>

#include <utility>

#include "analysis/reason.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::string listLine(const std::string& name, const std::string& summary) {
  return fmt::format("  {:<18} {}\n", name, summary);
}

std::string manualOn(const Pass& pass) {
  std::string text = fmt::format("\n### {}\n\n{}", pass.name,
                                 wrapped(fmt::format("{}. {} Exactness: `{}`.", pass.summary,
                                                     pass.description, nameOf(pass.exactness))));
  if (!pass.options.empty()) text += "\n| Option | |\n|---|---|\n";
  for (const OptionSpec& option : pass.options)
    text += fmt::format("| `{}` | {} |\n", replaceAll(spellingOf(option), "|", "\\|"),
                        explanationOf(option));
  return text;
}

std::string manualOnReasons() {
  std::string text =
      "\n## Reasons\n\n" +
      wrapped(
          "When a pass leaves a call that it might have changed, `-v` and the report say why. In "
          "the JSON report, this code is the `reason` of a remark whose `action` is `kept`.") +
      "\n| Code | Meaning | What would change it |\n|---|---|---|\n";
  for (int code = 1; code <= static_cast<int>(kLastReason); ++code) {
    const ReasonText& reason = describe(static_cast<Reason>(code));
    text += fmt::format("| `{}` | {} | {} |\n", reason.code, reason.meaning, reason.remedy);
  }
  return text;
}

}  // namespace

std::string spellingOf(const OptionSpec& option) {
  return option.name + "=" + (option.type == OptionSpec::Type::Flag ? "true" : option.placeholder);
}

std::string explanationOf(const OptionSpec& option) {
  const bool showsDefault = !option.fallback.empty() && option.type != OptionSpec::Type::Flag;
  return option.help + (showsDefault ? ". By default `" + option.fallback + "`" : "") +
         (option.type == OptionSpec::Type::List ? ". Repeatable" : "");
}

std::string withoutLinks(std::string_view markdown) {
  std::string text(markdown);
  for (size_t middle = 0; (middle = text.find("](")) != std::string::npos;)
    text.replace(middle, 2, " (docs/reference/").erase(text.rfind('[', middle), 1);
  return text;
}

std::string passList(const PassTable& table) {
  std::string text = "Pipelines:\n";
  for (const NamedPipeline& pipeline : table.pipelines)
    text += listLine(pipeline.name, pipeline.summary);
  std::string job;
  for (const Pass& pass : table.passes) {
    if (std::exchange(job, pass.job) != pass.job) text += "\n" + job + ":\n";
    text += listLine(pass.name, pass.summary);
  }
  return text +
         "\n`pt2opt passes NAME` shows the options of a pass, or the passes of a pipeline.\n";
}

std::string passHelp(const PassTable& table) {
  std::string text;
  for (const Pass& pass : table.passes) {
    text += fmt::format("{}: {}\n\n{}\nexactness: {}\n", pass.name, pass.summary,
                        wrapped(withoutLinks(pass.description)), nameOf(pass.exactness));
    for (const OptionSpec& option : pass.options)
      text += fmt::format("\n  {}\n{}", spellingOf(option), wrapped(explanationOf(option), 6));
  }
  for (const NamedPipeline& pipeline : table.pipelines)
    text += fmt::format("{}: {}\n  {}\n", pipeline.name, pipeline.summary, pipeline.passes);
  return text;
}

std::string passManual(const PassTable& table) {
  std::string text =
      "<!-- Generated from the pass table by `make docs`. -->\n# Passes\n\n" +
      wrapped(
          "[Commands](commands.md#pipelines) has the pipeline syntax. Every pass but `set-weights` "
          "works with no options, alone and in any order. Each removes the calls and tensors that "
          "it leaves unused. The names that it gives to new tensors get a number if they are "
          "taken. Its exactness decides how [`--check`](commands.md#checking) compares.") +
      "\n## Pipelines\n\nA named pipeline repeats until it changes nothing more.\n"
      "\n| Pipeline | | Passes |\n|---|---|---|\n";
  for (const NamedPipeline& pipeline : table.pipelines)
    text += fmt::format("| `{}` | {} | {} |\n", pipeline.name, pipeline.summary,
                        replaceAll(pipeline.passes, ",", ", "));
  std::string job;
  for (const Pass& pass : table.passes) {
    if (std::exchange(job, pass.job) != pass.job) text += "\n## " + job + "\n";
    text += manualOn(pass);
  }
  return text + manualOnReasons();
}

}  // namespace pt2opt
