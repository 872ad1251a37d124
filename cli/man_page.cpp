#include <fmt/format.h>

#include <utility>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/usage.h"
#include "eval/backend.h"
#include "passes/passes.h"
#include "report/pass_reference.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

constexpr std::string_view kDescription =
    "pt2opt reads a .pt2 archive, a JSON program with safetensors, or an .ir text. `rewrite` runs "
    "a pipeline of passes on it, and the other commands look at it. A GLOB is a shell pattern "
    "that matches a call by its name, its operator or a module that it is in, and a tensor by its "
    "FQN, which is its name in the state_dict. A SIZE is written as 4096, 64MiB or 1.5GB. "
    "Results go to stdout and messages to stderr. `NO_COLOR` turns colour off.";

/// One line of roff that shows `text` as it is, but with `code spans` in bold.
std::string line(std::string_view text) {
  // An empty character in front keeps a dot or a quote from starting a request.
  std::string roff = "\\&";
  bool isInCode = false;
  for (const char letter : text) {
    switch (letter) {
      case '`': roff += std::exchange(isInCode, !isInCode) ? "\\fR" : "\\fB"; break;
      case '\\': roff += "\\e"; break;
      // Plain ones would be typeset as a hyphen and an apostrophe, which a shell does not take.
      case '-': roff += "\\-"; break;
      case '\'': roff += "\\(aq"; break;
      default: roff += letter;
    }
  }
  return roff + "\n";
}

std::string item(const std::string& term, std::string_view explanation) {
  return ".TP\n" + line("`" + term + "`") + line(explanation);
}

std::string examplesOf(const CommandUsage& command) {
  std::string roff = ".PP\nExamples:\n.RS\n.nf\n";
  for (const std::string& example : command.examples) roff += line(example);
  return roff + ".fi\n.RE\n";
}

std::string sectionOn(const CommandUsage& command) {
  std::string roff = ".SS\n" + line(command.synopsis()) + line(command.summary + ".");
  for (const FlagUsage& operand : command.operands)
    roff += item(operand.names.front(), operand.help);
  for (const FlagUsage& flag : command.flags) {
    if (flag.group != kCommonGroup) roff += item(flag.spelling(), flag.explanation());
  }
  return roff + examplesOf(command);
}

std::string sectionOn(const PassTable& table) {
  std::string roff = ".SH PIPELINES\n";
  for (const NamedPipeline& pipeline : table.pipelines) {
    roff += item(pipeline.name, pipeline.summary + (pipeline.passes.empty() ? "" : ": ") +
                                    replaceAll(pipeline.passes, ",", ", "));
  }
  roff += ".SH PASSES\n";
  std::string job;
  for (const Pass& pass : table.passes) {
    if (std::exchange(job, pass.job) != pass.job) roff += ".SS\n" + line(job);
    roff += item(pass.name, pass.summary + ". " + withoutLinks(pass.description)) + ".RS\n";
    for (const OptionSpec& option : pass.options)
      roff += item(spellingOf(option), explanationOf(option));
    roff += ".RE\n";
  }
  return roff;
}

}  // namespace

Exit printManPage(const ManFlags& /*flags*/) {
  const CommandUsage tool = usage();
  std::string roff = fmt::format(".TH PT2OPT 1 \"\" \"pt2opt {}\"\n.nh\n.ad l\n", version());
  roff += fmt::format(".SH NAME\n{} \\- {}\n", tool.name, lowercase(tool.summary));
  roff += ".SH SYNOPSIS\n" + line(tool.synopsis()) + ".SH DESCRIPTION\n" + line(kDescription) +
          examplesOf(tool) + ".SH OPTIONS\n";
  for (const FlagUsage& flag : tool.flags) roff += item(flag.spelling(), flag.explanation());
  roff += ".SH COMMANDS\n";
  for (const CommandUsage& command : tool.commands) roff += sectionOn(command);
  roff += sectionOn(builtinPasses()) + ".SH EXIT STATUS\n";
  for (size_t status = 0; status < kExitMeanings.size(); ++status)
    roff += item(std::to_string(status), kExitMeanings.at(status));
  terminal::print(roff + ".SH SEE ALSO\n" + line("The manual, in `docs/` of pt2opt's source."));
  return Exit::Done;
}

}  // namespace pt2opt::cli
