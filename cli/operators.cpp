#include "cli/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/terminal.h"
#include "eval/operator_library.h"
#include "eval/series.h"
#include "ir/names.h"
#include "ir/ops/wrapped_call.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

std::set<std::string> operatorsIn(const std::vector<const Program*>& programs) {
  std::set<std::string> operators;
  for (const Program* program : programs)
    forEachNode(program->graph(),
                [&](const Node& node) { operators.insert(operatorCalledBy(node)); });
  return operators;
}

void warnOfOtherSeries(const std::vector<const Program*>& programs) {
  for (const Program* program : programs) {
    const std::string gap = seriesGap(program->origin);
    if (gap.empty()) continue;
    std::vector<std::string> missing;
    for (const std::string& op : operatorsIn(programs)) {
      if (op.starts_with("aten.") && libTorch().schema(op) == nullptr) missing.push_back(op);
    }
    terminal::warn(gap + ", which may round differently" +
                   (missing.empty() ? "" : " and lacks " + join(missing, ", ")));
    return;
  }
}

void warnOfIdleGlobs(const std::string& flag, const std::vector<std::string>& globs,
                     const std::vector<const Program*>& programs) {
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& op) { return matchesOperator({glob}, op); };
    if (std::ranges::none_of(operatorsIn(programs), matches))
      terminal::warn(fmt::format("{} {} matches no operator of the program", flag, glob));
  }
}

}  // namespace

void prepareOperators(const OperatorFlags& flags, const std::vector<const Program*>& programs) {
  for (const std::string& library : flags.libraries) {
    if (loadOperators(libTorch(), library) == 0)
      terminal::warn("--load-ops " + library + " adds no operator");
  }
  warnOfIdleGlobs("--pure-op", flags.pure, programs);
  warnOfIdleGlobs("--stub-op", flags.stubbed, programs);
  warnOfOtherSeries(programs);
}

}  // namespace pt2opt::cli
