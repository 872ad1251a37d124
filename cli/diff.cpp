#include "report/diff.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/json.h"

namespace pt2opt::cli {

Exit diff(const DiffFlags& flags) {
  constexpr size_t kMostListed = 20;
  const auto [a, b] = flags.source.pickPair(flags.source.load());
  const Diff found(*a, *b);
  terminal::print(flags.json ? diffJson(found)
                             : toText(found, terminal::isVerbose() ? SIZE_MAX : kMostListed));
  return found.isEmpty() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
