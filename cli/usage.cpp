#include "cli/usage.h"

#include <fmt/format.h>

#include <utility>

#include "support/text.h"

namespace pt2opt::cli {
namespace {

/// A term with its explanation beside it, or below it if the term is too long.
std::string entry(const std::string& term, const std::string& explanation, size_t column) {
  std::string text = wrapped(explanation, column);
  const std::string start = "  " + term;
  return start.size() + 2 <= column ? text.replace(0, start.size(), start) : start + "\n" + text;
}

}  // namespace

std::string FlagUsage::spelling() const {
  return join(names, ", ") + (placeholder.empty() ? "" : " " + placeholder);
}

std::string FlagUsage::explanation() const {
  return help + (fallback.empty() ? "" : "; by default `" + fallback + "`") +
         (isRepeatable ? ". Repeatable" : "");
}

std::string CommandUsage::synopsis() const {
  if (!commands.empty()) return name + " COMMAND [FLAG]...";
  std::string text = "pt2opt " + name;
  for (const FlagUsage& operand : operands)
    text += operand.isRequired ? " " + operand.names.front() : " [" + operand.names.front() + "]";
  for (const FlagUsage& flag : flags) {
    if (flag.isRequired) text += " " + flag.names.front() + " " + flag.placeholder;
  }
  return text + " [FLAG]...";
}

std::string helpOf(const CommandUsage& command) {
  const size_t column = command.commands.empty() ? 26 : 17;
  std::string text = fmt::format("{}.\n\nUsage: {}\n", command.summary, command.synopsis());
  std::string heading;
  const auto under = [&](const std::string& title) -> std::string& {
    return std::exchange(heading, title) == title ? text : text += "\n" + title + ":\n";
  };
  for (const CommandUsage& inner : command.commands)
    under(inner.job) += entry(inner.name, inner.summary, column);
  for (const FlagUsage& operand : command.operands)
    under("Operands") += entry(operand.names.front(), operand.help, column);
  for (const FlagUsage& flag : command.flags)
    under(command.commands.empty() ? flag.group : "Flags") +=
        entry(flag.spelling(), flag.explanation(), column);
  for (const std::string& example : command.examples) under("Examples") += "  " + example + "\n";
  if (command.commands.empty()) return text;

  for (size_t status = 0; status < kExitMeanings.size(); ++status)
    under("Exit status") += fmt::format("  {}  {}\n", status, kExitMeanings.at(status));
  return text + "\n`pt2opt COMMAND --help` shows the flags of a command.\n";
}

}  // namespace pt2opt::cli
