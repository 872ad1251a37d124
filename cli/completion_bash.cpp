#include <fmt/format.h>

#include "cli/completion.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

/// bash splits words at `:` and `=`, which pipelines are full of, so this reads the line itself.
constexpr std::string_view kBashScript = R"bash(# Made by `pt2opt completion bash`.

# Sets `offer` to what may stand at the place $1: some words, or <file> or <pipeline>.
_pt2opt_offer() {
  case $1 in
@CASES@    *) return 1 ;;
  esac
}

_pt2opt() {
  local line=${COMP_LINE:0:COMP_POINT} words word command= offer= typed
  read -ra words <<< "$line"
  [[ $line == *[[:space:]] && $line != *'\ ' ]] && words+=("")
  for word in "${words[@]:1:${#words[@]}-2}"; do
    [[ -z $command && $word != -* ]] && command=$word
  done

  word=${words[-1]}
  if [[ $word == --*=* ]]; then
    _pt2opt_offer "$command ${word%%=*}"
    word=${word#*=}
  elif [[ $word == -* ]]; then
    _pt2opt_offer "$command <flag>"
  else
    _pt2opt_offer "$command ${words[-2]}" || _pt2opt_offer "$command <operand>"
  fi

  if [[ $offer == '<pipeline>' ]]; then
    local step=${word##*,} option
    option=${step##*:} offer=
    case $step in
      *:*) _pt2opt_offer "${step%%:*}:${option%"${option#*=}"}" ;;
      *) _pt2opt_offer '<step>' ;;
    esac
    word=${option#*=}
    compopt -o nospace
  fi

  if [[ $offer == '<file>' ]]; then
    compopt -o default
  else
    # $2 is the part that bash replaces, which may start before `word`.
    typed=${2%"$word"}
    mapfile -t COMPREPLY < <(compgen -P "$typed" -W "$offer" -- "$word")
  fi
}

complete -F _pt2opt pt2opt
)bash";

/// The names of all passes and pipelines.
std::vector<std::string> stepNames(const PassTable& table) {
  std::vector<std::string> names;
  names.reserve(table.pipelines.size() + table.passes.size());
  for (const NamedPipeline& pipeline : table.pipelines) names.push_back(pipeline.name);
  for (const Pass& pass : table.passes) names.push_back(pass.name);
  return names;
}

class Cases {
 public:
  void add(const std::string& place, const std::vector<std::string>& words) {
    text += fmt::format("    '{}') offer='{}' ;;\n", place, join(words, " "));
  }

  void add(const std::string& place, const Offer& offer) {
    add(place, offer.isFile       ? std::vector<std::string>{"<file>"}
               : offer.isPipeline ? std::vector<std::string>{"<pipeline>"}
                                  : offer.words);
  }

  void addFlags(const std::string& command, const std::vector<FlagUsage>& flags) {
    std::vector<std::string> longNames;
    for (const FlagUsage& flag : flags) {
      longNames.push_back(flag.names.back());
      if (flag.placeholder.empty()) continue;
      for (const std::string& name : flag.names)
        add(fmt::format("{} {}", command, name), Offer::forPlaceholder(flag.placeholder));
    }
    add(command + " <flag>", longNames);
  }

  std::string text;
};

}  // namespace

std::string bashCompletion(const CommandUsage& tool, const PassTable& table) {
  Cases cases;
  std::vector<std::string> commands;
  for (const CommandUsage& command : tool.commands) {
    commands.push_back(command.name);
    cases.addFlags(command.name, command.flags);
    if (!command.operands.empty())
      cases.add(command.name + " <operand>",
                Offer::forPlaceholder(command.operands.front().placeholder));
  }
  cases.addFlags("", tool.flags);
  cases.add(" <operand>", commands);
  cases.add("help <operand>", commands);

  cases.add("<step>", stepNames(table));
  for (const Pass& pass : table.passes) {
    std::vector<std::string> keys;
    for (const OptionSpec& option : pass.options) {
      keys.push_back(option.name + "=");
      cases.add(pass.name + ":" + keys.back(), Offer::forOption(option));
    }
    if (!keys.empty()) cases.add(pass.name + ":", keys);
  }
  return replaceAll(kBashScript, "@CASES@", cases.text);
}

}  // namespace pt2opt::cli
