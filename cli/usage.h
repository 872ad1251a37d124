#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

/// The command line as plain data. The help, the man page and the completion scripts are made of
/// it.
namespace pt2opt::cli {

/// A flag or an operand.
struct FlagUsage {
  /// {"-o", "--output"}, or {"IN"} for an operand.
  std::vector<std::string> names;
  /// What its value looks like, such as "GLOB"; "a|b" for a choice. Empty if it takes none.
  std::string placeholder;
  std::string help;
  /// Empty for none.
  std::string fallback;
  /// The heading that it is listed under.
  std::string group;
  bool isRequired = false;
  bool isRepeatable = false;

  /// "-o, --output OUT".
  std::string spelling() const;
  /// The help as whole sentences, with the default and whether it may be repeated.
  std::string explanation() const;
};

/// A command, or pt2opt itself with all of them.
struct CommandUsage {
  std::string name;
  /// The heading that it is listed under.
  std::string job;
  std::string summary;
  std::vector<FlagUsage> operands;
  std::vector<FlagUsage> flags;
  std::vector<std::string> examples;
  std::vector<CommandUsage> commands;

  /// "pt2opt bench A [B] [FLAG]...".
  std::string synopsis() const;
};

/// The group of the flags that every command takes.
inline constexpr std::string_view kCommonGroup = "Flags of every command";

/// What each value of Exit means.
inline constexpr std::array<std::string_view, 5> kExitMeanings = {
    "Done", "A check failed, or a difference was found", "Wrong usage",
    "Input that is damaged, unsupported or cannot be run", "An I/O error, or an internal one"};

/// pt2opt itself.
CommandUsage usage();

/// What `--help` prints.
std::string helpOf(const CommandUsage& command);

}  // namespace pt2opt::cli
