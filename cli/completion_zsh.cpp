#include <fmt/format.h>

#include "cli/completion.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

constexpr std::string_view kZshScript = R"zsh(#compdef pt2opt
# Made by `pt2opt completion zsh`.

_pt2opt_pipeline() {
  compset -P '*,'
  local pass=${PREFIX%%:*}
  if compset -P '*:'; then
    case $pass in
@OPTIONS@    esac
  else
    local -a steps=(@STEPS@)
    _describe pass steps -S ''
  fi
}

_pt2opt() {
  local context state state_descr line
  local -A opt_args
  local -a commands=(@COMMANDS@)
  _arguments@TOOL@ \
    '1:command:->command' '*::argument:->argument' && return
  case $state:$words[1] in
    command:* | argument:help) _describe command commands ;;
@ARGUMENTS@  esac
}

# It is either loaded from fpath as the body of _pt2opt, or sourced.
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _pt2opt "$@"; else compdef _pt2opt pt2opt; fi
)zsh";

/// One more argument of a command, on a line of its own.
std::string nextWord(std::string_view text) {
  return " \\\n      '" + replaceAll(text, "'", R"('\'')") + "'";
}

/// "[help]", as `_arguments` and `_values` take it.
std::string bracketed(std::string_view help) {
  return "[" + replaceAll(replaceAll(replaceAll(help, "`", ""), "]", "\\]"), ":", "\\:") + "]";
}

/// ":title:action" for a value.
std::string valueOf(const std::string& placeholder, const Offer& offer) {
  const std::string action = offer.isFile          ? "_files"
                             : offer.isPipeline    ? "_pt2opt_pipeline"
                             : offer.words.empty() ? " "
                                                   : "(" + join(offer.words, " ") + ")";
  return fmt::format(":{}:{}", placeholder.empty() ? "value" : placeholder, action);
}

std::string specsOf(const CommandUsage& command) {
  std::string specs;
  for (const FlagUsage& flag : command.flags) {
    const bool takesValue = !flag.placeholder.empty();
    for (const std::string& name : flag.names) {
      // The marks let the value follow in the same word, as in `--passes=cse` and `-pcse`.
      const std::string_view mark = !takesValue ? "" : name.starts_with("--") ? "=" : "+";
      specs += nextWord(fmt::format(
          "{}{}{}{}{}", flag.isRepeatable ? "*" : "", name, mark, bracketed(flag.help),
          takesValue ? valueOf(flag.placeholder, Offer::forPlaceholder(flag.placeholder)) : ""));
    }
  }
  for (const FlagUsage& operand : command.operands)
    specs += nextWord(valueOf(operand.names.front(), Offer::forPlaceholder(operand.placeholder)));
  return specs;
}

std::string optionsOf(const Pass& pass) {
  std::string specs;
  for (const OptionSpec& option : pass.options) {
    specs += nextWord(option.name + bracketed(option.help) +
                      valueOf(option.placeholder, Offer::forOption(option)));
  }
  return specs.empty() ? "" : fmt::format("      {}) _values option{} ;;\n", pass.name, specs);
}

}  // namespace

std::string zshCompletion(const CommandUsage& tool, const PassTable& table) {
  std::string commands;
  std::string arguments;
  for (const CommandUsage& command : tool.commands) {
    commands += nextWord(command.name + ":" + command.summary);
    arguments += fmt::format("    argument:{}) _arguments{} ;;\n", command.name, specsOf(command));
  }
  std::string steps;
  std::string options;
  for (const NamedPipeline& pipeline : table.pipelines)
    steps += nextWord(pipeline.name + ":" + pipeline.summary);
  for (const Pass& pass : table.passes) {
    steps += nextWord(pass.name + ":" + pass.summary);
    options += optionsOf(pass);
  }
  std::string script = replaceAll(kZshScript, "@COMMANDS@", commands);
  script = replaceAll(script, "@TOOL@", specsOf(tool));
  script = replaceAll(script, "@ARGUMENTS@", arguments);
  script = replaceAll(script, "@STEPS@", steps);
  return replaceAll(script, "@OPTIONS@", options);
}

}  // namespace pt2opt::cli
