#include "ir/ops/training.h"

namespace pt2opt {

std::optional<TrainingSwitch> trainingSwitchOf(const Node& call) {
  const std::string_view name = atenName(call);
  const auto isAboveZero = [&](std::string_view rate) {
    return call.argument(rate) != nullptr && call.passed(rate).number() != 0.0;
  };
  if (name.empty()) return std::nullopt;
  if (isAboveZero("dropout_p")) return {{"dropout_p", 0.0}};
  // `native_dropout` takes None for True.
  if (call.argument("train") != nullptr && !call.passed("train").is(false) &&
      (isAboveZero("p") || isAboveZero("dropout")))
    return {{"train", false}};
  if (name.starts_with("rrelu") && call.passed("training").is(true)) return {{"training", false}};
  if (call.passed("running_mean").value() == nullptr) return std::nullopt;
  if (name.starts_with("_batch_norm_with_update")) return TrainingSwitch();
  for (const std::string_view parameter : {"training", "use_input_stats"}) {
    if (call.passed(parameter).is(true)) return {{parameter, false}};
  }
  return std::nullopt;
}

std::vector<Node*> callsInTrainingMode(const Program& program) {
  std::vector<Node*> calls;
  forEachNode(program.graph(), [&](Node& call) {
    if (trainingSwitchOf(call)) calls.push_back(&call);
  });
  return calls;
}

}  // namespace pt2opt
