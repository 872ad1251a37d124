#include "cli/operators.h"

#include <set>

#include "cli/terminal.h"
#include "eval/backend.h"
#include "eval/series.h"
#include "ir/wrapped_call.h"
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

}  // namespace

void prepareOperators(const std::vector<const Program*>& programs) { warnOfOtherSeries(programs); }

}  // namespace pt2opt::cli
