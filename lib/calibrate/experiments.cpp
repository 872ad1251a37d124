#include "calibrate/experiments.h"

#include <algorithm>
#include <ranges>

#include "analysis/operators.h"
#include "measure/cost.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

/// About how long one call of the program takes, in FLOPs.
double workOfOneRun(const Program& program) {
  constexpr double kFlopsPerByte = 20;
  constexpr double kFlopsPerCall = 1e6;
  const Cost cost = Cost::of(program);
  auto work = static_cast<double>(cost.flops);
  for (const auto& [op, part] : cost.operators) {
    work += (kFlopsPerByte * static_cast<double>(part.resultBytes)) +
            (kFlopsPerCall * static_cast<double>(part.calls));
  }
  return work;
}

/// Whether the values in the middle of a run are all that the rest of it depends on.
bool isResumable(const Program& program, const Analysis& analysis) {
  bool isPlain = std::ranges::none_of(program.outputSpecs, &OutputSpec::targetsStored);
  for (const auto& input : program.graph().inputs())
    isPlain &= !input->isStored() || !analysis.facts(*input).isWritten;
  forEachNode(program.graph(), [&](const Node& call) {
    isPlain &= !analysis.effects(call).isRandom && !givesSparse(call);
  });
  return isPlain;
}

std::optional<DType> dtypeOf(const Value& value) {
  return value.tensorType() != nullptr ? std::optional(value.tensorType()->dtype) : std::nullopt;
}

/// Whether a call and its counterpart in a copy give the same, if all calls before them do.
bool isUnedited(const Node& call, const Node& copy) {
  if (call.id() != copy.id()) return false;
  const auto operandsOf = [](const Node& node) {
    std::vector<std::pair<uint32_t, std::optional<DType>>> operands;
    node.forEachOperand(
        [&](const Value& operand) { operands.emplace_back(operand.id(), dtypeOf(operand)); });
    return operands;
  };
  if (operandsOf(call) != operandsOf(copy)) return false;
  const auto idOf = [](const Value& value) { return value.id(); };
  if (!call.hasSubgraphs()) return callKey(call, idOf) == callKey(copy, idOf);
  return std::ranges::equal(call.subgraphs(), copy.subgraphs(), [](const Graph* a, const Graph* b) {
    return std::ranges::equal(a->nodes(), b->nodes(), isUnedited);
  });
}

/// Whether the calls of `copy` from the checkpoint on find there all the results that they read,
/// and its inputs in their own dtypes.
bool isEnoughFor(const Interpreter::Checkpoint& checkpoint, const Program& program,
                 const Program& copy) {
  const auto haveOneDType = [](const Value* a, const Value* b) {
    return dtypeOf(*a) == dtypeOf(*b);
  };
  if (!std::ranges::equal(program.inputsOfKind(InputKind::User), copy.inputsOfKind(InputKind::User),
                          haveOneDType))
    return false;
  IdMap<Value, bool> isLost;
  const auto& calls = std::as_const(copy.graph()).nodes();
  for (const Node& call : calls | std::views::take(checkpoint.position)) {
    for (const auto& result : call.results()) isLost[*result] = true;
  }
  for (const Value* value : checkpoint.values) isLost[*value] = false;
  bool isEnough = true;
  const auto ask = [&](const Value& operand) { isEnough &= !isLost.get(operand); };
  for (const Node& call : calls | std::views::drop(checkpoint.position)) call.forEachOperand(ask);
  copy.graph().exit().forEachOperand(ask);
  return isEnough;
}

}  // namespace

std::vector<Datum> setAside(std::vector<Datum> results, Rewriter& rewriter) {
  for (Datum& result : results) {
    Tensor* tensor = result.tensor();
    if (tensor == nullptr || !tensor->hasValues()) continue;
    *tensor = snapshot(rewriter.backend(), *tensor);
    tensor->storage = rewriter.spill().keep(tensor->storage);
  }
  return results;
}

Experiments::Experiments(Rewriter& rewriter, const Judging& judging, size_t probes)
    : rewriter_(rewriter),
      bar_(judging.bar),
      original_(instanceOf(rewriter.program())),
      canResume_(isResumable(rewriter.program(), rewriter.analysis())) {
  Calibration::on(judging.batches, rewriter).runExactly({this});
  if (batches_.empty()) throw Calibration::lackOfBatches();
  // About a quarter of a minute on two cores. A probe runs half of the program, on average.
  constexpr double kWorkOfProbes = 2e12;
  constexpr double kLeastProbes = 48;
  constexpr double kMostProbes = 400;
  constexpr double kMostBatches = 8;
  const double runs = 2 * kWorkOfProbes / std::max(workOfOneRun(rewriter.program()), 1.0);
  mostProbes_ = static_cast<size_t>(std::clamp(runs, kLeastProbes, kMostProbes));
  const double each = runs / static_cast<double>(std::clamp<size_t>(probes, 1, mostProbes_));
  checkpoints_.resize(
      std::min(batches_.size(), static_cast<size_t>(std::clamp(each, 1.0, kMostBatches))));
}

void Experiments::onOutcome(const Batch& batch, const Instance::Outcome& outcome) {
  batches_.push_back(batch);
  expected_.push_back(setAside(outcome.results, rewriter_));
}

/// A copy keeps the ids of its values, and nothing writes to the tensors that an edit adds.
Instance Experiments::instanceOf(const Program& program) const {
  Instance instance(program, backend_, {.mayRoundDifferently = true});
  instance.readInPlace([this](const Value& input) {
    return input.id() >= rewriter_.program().graph().ids().values ||
           !rewriter_.analysis().facts(input).isWritten;
  });
  return instance;
}

Program Experiments::edited(const Edit& edit) const {
  CopyMap map;
  Program copy = copyOf(rewriter_.program(), &map);
  applyEdit(copy, rewriter_.settingsForCopies(), [&](Rewriter& rewriter) { edit(rewriter, map); });
  return copy;
}

/// It also seeds the run that follows, so that a random call draws alike in every program.
std::vector<Datum> Experiments::inputsOf(size_t batch, const Program& program) const {
  std::vector<Datum> inputs = inDTypesOf(program, batches_[batch].load(), backend_);
  backend_.seed(batch);
  return inputs;
}

Score Experiments::scoreOf(const Edit& edit) {
  const Program copy = edited(edit);
  Instance instance = instanceOf(copy);
  Scorer scorer(bar_, backend_);
  for (size_t batch = 0; batch < batches_.size(); ++batch)
    scorer.add(expected_[batch], instance.call(inputsOf(batch, copy)).results);
  return scorer.score();
}

double Experiments::sensitivityOf(const Edit& edit) {
  const Program copy = edited(edit);
  const auto& calls = std::as_const(rewriter_.program().graph()).nodes();
  const auto firstEdited = std::ranges::mismatch(calls, copy.graph().nodes(), isUnedited).in1;
  const size_t position = canResume_ ? std::distance(calls.begin(), firstEdited) : 0;

  Instance instance = instanceOf(copy);
  Scorer scorer(bar_, backend_);
  for (size_t batch = 0; batch < checkpoints_.size(); ++batch) {
    Interpreter::Checkpoint from = checkpointFor(batch, copy, position);
    scorer.add(expected_[batch], instance.call(inputsOf(batch, copy), std::move(from)).results);
  }
  return scorer.score().loss;
}

Interpreter::Checkpoint Experiments::checkpointFor(size_t batch, const Program& copy,
                                                   size_t position) {
  if (position == 0) return {};
  Interpreter::Checkpoint& latest = checkpoints_[batch];
  if (latest.position > position) latest = {};
  if (latest.position < position)
    latest = original_.runUpTo(position, inputsOf(batch, rewriter_.program()), std::move(latest));
  if (!isEnoughFor(latest, rewriter_.program(), copy)) return {};
  Interpreter::Checkpoint own = latest;
  if (rewriter_.analysis().hasWrites()) own.data = original_.copiesOf(std::move(own.data));
  return own;
}

}  // namespace pt2opt
