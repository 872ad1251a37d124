#include "cli/completion.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::cli {

Offer Offer::forPlaceholder(const std::string& placeholder) {
  Offer offer{
      .isFile = placeholder.starts_with("F.") || isOneOf(placeholder, {"F", "OUT", "PATH", "LIB"}),
      .isPipeline = placeholder == "PIPELINE"};
  for (const std::string_view choice : split(placeholder, '|')) {
    if (choice == "PASS") {
      for (const Pass& pass : builtinPasses().passes) offer.words.push_back(pass.name);
    } else if (contains(placeholder, "|")) {
      offer.words.emplace_back(choice);
    }
  }
  return offer;
}

Offer Offer::forOption(const OptionSpec& option) {
  return forPlaceholder(option.type == OptionSpec::Type::Flag ? "true|false" : option.placeholder);
}

Exit printCompletion(const CompletionFlags& flags) {
  const auto script = flags.shell == "bash" ? bashCompletion : zshCompletion;
  terminal::print(script(usage(), builtinPasses()));
  return Exit::Done;
}

}  // namespace pt2opt::cli
