#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <ranges>

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/terminal.h"
#include "cli/usage.h"
#include "eval/backend.h"
#include "io/manifest.h"
#include "passes/passes.h"
#include "support/text.h"
#include "text/text.h"

namespace pt2opt::cli {
namespace {

FlagUsage describe(const CLI::Option& option) {
  FlagUsage flag{
      .placeholder = option.get_type_size() == 0 ? "" : option.get_type_name(),
      .help = option.get_description(),
      .fallback = option.get_default_str(),
      .group = option.get_group(),
      .isRequired = option.get_required(),
      .isRepeatable = option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
  if (option.get_positional()) flag.names.push_back(option.get_name(true));
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  return flag;
}

CommandUsage describe(const CLI::App& app) {
  CommandUsage command{
      .name = app.get_name(), .job = app.get_group(), .summary = app.get_description()};
  for (const CLI::Option* option : app.get_options())
    (option->get_positional() ? command.operands : command.flags).push_back(describe(*option));
  for (const CLI::App* inner : app.get_subcommands({}))
    command.commands.push_back(describe(*inner));
  const std::string examples = app.get_footer();
  for (const std::string_view line : split(examples, '\n')) command.examples.emplace_back(line);
  return command;
}

/// The table of commands, and what parsing has picked from it.
class CommandLine {
 public:
  CommandLine() {
    app.require_subcommand(0, 1);
    app.formatter_fn([](const CLI::App* command, const std::string&, CLI::AppFormatMode) {
      return helpOf(describe(*command));
    });
    addCommonFlags(app);
    app.set_version_flag(
        "--version",
        fmt::format("pt2opt {} (LibTorch {}, export schema {}.{}, JSON form {}, text form {})",
                    version(), libTorchVersion(), Origin::kMajor, Origin::kMinor, kJsonFormVersion,
                    text::kVersion),
        "Print the versions of pt2opt, LibTorch and the formats");
    app.footer(
        "pt2opt inspect model.pt2\n"
        "pt2opt rewrite model.pt2 -o out.pt2 -p fast --check\n"
        "pt2opt bench model.pt2 out.pt2");

    job_ = "Change a program";
    add("rewrite", "Run passes on a program, and write the result", rewrite);
    add("passes", "List the passes and their options", listPasses);
    job_ = "Look inside one";
    add("inspect", "Show what is in a program", inspect);
    add("run", "Run a program, and save its results", runProgram);
    add("trace", "Run a program, and find where NaN and large values come from", trace);
    job_ = "Compare two";
    add("verify", "Run two programs, and compare how they behave", verify);
    add("bench", "Time a program, or two against each other", bench);
    add("diff", "Compare how two programs are written", diff);
    job_ = "Set up your shell";
    add("completion", "Print a script that completes commands, flags and passes", printCompletion);
    add("man", "Print the man page", printManPage);
  }

  CLI::App app{"Edits, speeds up and shrinks saved torch.export programs, and checks the results",
               "pt2opt"};
  std::function<Exit()> chosen;
  bool quiet = false;
  bool verbose = false;

 private:
  void addCommonFlags(CLI::App& command) {
    command.option_defaults()->group(std::string(kCommonGroup));
    command.add_flag("-q,--quiet", quiet, "Print only results and errors");
    command.add_flag("-v,--verbose", verbose, "Print more");
    command.set_help_flag("-h,--help", "Print the flags and some examples");
  }

  template <class Flags>
  void add(const std::string& name, const std::string& summary, Exit (*run)(const Flags&)) {
    const auto flags = std::make_shared<Flags>();
    CLI::App& command = *app.add_subcommand(name, summary)->group(job_);
    command.option_defaults()->group("Flags");
    define(command, *flags);
    addCommonFlags(command);
    command.callback([this, flags, run] { chosen = [flags, run] { return run(*flags); }; });
  }

  std::string job_;
};

bool isFlag(const std::string& word) { return word.starts_with("-"); }

/// CLI11 says only that a word was not expected.
std::string hintFor(const CLI::App& app) {
  const bool hasCommand = !app.get_subcommands().empty();
  const CLI::App& command = hasCommand ? *app.get_subcommands().front() : app;
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) known.push_back(option->get_name());
  const std::vector<std::string> words = app.remaining(true);
  for (const std::string& word : words | std::views::filter(isFlag)) {
    if (const auto near = nearest(word.substr(0, word.find('=')), known, 1); !near.empty())
      return "did you mean '" + near.front() + "'?";
  }
  const CLI::Option* output = command.get_option_no_throw("-o");
  if (words.size() == 1 && !isFlag(words.front()) && output != nullptr && output->empty())
    return "the output goes after -o";
  return fmt::format("see `pt2opt {}--help`", hasCommand ? command.get_name() + " " : "");
}

void checkCommand(const CLI::App& app, const std::string& word) {
  std::vector<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (std::ranges::count(commands, word) > 0) return;
  throw usageError(fmt::format("there is no command '{}'", word),
                   builtinPasses().findPass(word) != nullptr
                       ? fmt::format("it is a pass: pt2opt rewrite IN --dry-run -p {}", word)
                       : suggest(word, commands));
}

void parse(CLI::App& app, std::vector<std::string> words) {
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (const auto first = std::ranges::find_if_not(words, isFlag); first != words.end())
    checkCommand(app, *first);
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  app.parse(words);
}

}  // namespace

CommandUsage usage() { return describe(CommandLine().app); }

Exit dispatch(int argc, char** argv) {
  CommandLine line;
  try {
    parse(line.app, {argv + 1, argv + argc});
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    line.app.exit(request, text);
    terminal::print(text.str());
    return Exit::Done;
  } catch (const CLI::ParseError& error) {
    throw usageError(error.what(), hintFor(line.app));
  }
  if (!line.chosen) {
    terminal::inform(line.app.help());
    return Exit::Usage;
  }
  using enum terminal::Verbosity;
  terminal::setVerbosity(line.quiet ? Quiet : line.verbose ? Verbose : Normal);
  return line.chosen();
}

}  // namespace pt2opt::cli
