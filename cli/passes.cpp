#include "passes/passes.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/json.h"
#include "report/pass_reference.h"

namespace pt2opt::cli {

Exit listPasses(const PassesFlags& flags) {
  const PassTable all = builtinPasses();
  PassTable shown;
  if (flags.name.empty()) {
    shown = all;
  } else if (const Pass* pass = all.findPass(flags.name)) {
    shown.passes = {*pass};
  } else if (const NamedPipeline* pipeline = all.findPipeline(flags.name)) {
    shown.pipelines = {*pipeline};
  } else {
    all.refuse(flags.name);
  }
  const auto describe = flags.json           ? passesJson
                        : flags.markdown     ? passManual
                        : flags.name.empty() ? passList
                                             : passHelp;
  terminal::print(describe(shown));
  return Exit::Done;
}

}  // namespace pt2opt::cli
