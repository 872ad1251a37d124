#include "measure/cost.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "eval/sealed_call.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/wrapped_call.h"
#include "ir/straight_line.h"
#include "measure/flops.h"
#include "measure/memory.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

class Counter {
 public:
  Counter(const Program& program, const Example& example)
      : program_(program), example_(example), memory_(ActivationMemory::of(program, example_)) {}

  Cost count() {
    cost_.symbols = example_.symbols();
    cost_.peakActivationBytes = memory_.peakBytes;
    if (memory_.peakCall != nullptr) cost_.peakAt = Site::of(*memory_.peakCall);
    for (const Value* input : program_.inputsOfKind(InputKind::User))
      cost_.inputBytes = saturatingAdd(cost_.inputBytes, example_.bytesOf(*input));
    for (const auto& [call, part] : workOf(program_.graph(), 1)) {
      cost_.flops = saturatingAdd(cost_.flops, part.flops);
      cost_.operators[call->op()].include(part);
      cost_.modules[std::string(call->metadata().modulePath())].include(part);
    }
    countState();
    noteUncounted("the results whose sizes depend on data", dataDependent_);
    noteUncounted("more than one round of the loops", openLoops_);
    noteUncounted("the FLOPs of operators without a formula", unknownOperators_);
    return std::move(cost_);
  }

 private:
  using Work = std::vector<std::pair<const Node*, Cost::Part>>;

  static int64_t flopsIn(const Work& work) {
    int64_t flops = 0;
    for (const auto& [call, part] : work) flops = saturatingAdd(flops, part.flops);
    return flops;
  }

  /// The cost of each call in a graph that runs `rounds` times, and in its subgraphs.
  Work workOf(const Graph& graph, int64_t rounds) {
    Work work;
    for (const Node& call : graph.nodes()) {
      const int64_t flops = flopsOf(call, example_);
      work.push_back({&call,
                      {1, saturatingMultiply(flops, rounds),
                       saturatingMultiply(memory_.newBytes.get(call), rounds)}});
      if (std::ranges::any_of(call.results(), [&](const auto& result) {
            return result->tensorType() != nullptr && !example_.geometryOf(*result);
          }))
        dataDependent_.push_back(call.name());
      if (const std::optional<Work> inside = workInside(call, rounds)) {
        work.insert(work.end(), inside->begin(), inside->end());
      } else if (const std::string op = operatorCalledBy(call);
                 call.callsOperator() && hasUncountedFlops(op) &&
                 std::ranges::count(unknownOperators_, op) == 0) {
        unknownOperators_.push_back(op);
      }
    }
    return work;
  }

  /// The work of the subgraphs that a call runs; nothing if it is not known to run any. Of the
  /// branches of a `cond`, the one with more FLOPs counts.
  std::optional<Work> workInside(const Node& call, int64_t rounds) {
    if (const std::optional<SealedCall> sealed = SealedCall::of(call)) {
      if (sealed->scanned > 0) openLoops_.push_back(call.name());
      return workOf(*sealed->body, rounds);
    }
    const std::optional<HigherOrderCall> flow = HigherOrderCall::of(call);
    if (!flow) return std::nullopt;
    rounds = saturatingMultiply(rounds, roundsOf(call, *flow));
    Work work = workOf(*flow->bodies.front(), rounds);
    if (flow->bodies.size() == 1) return work;
    const Work second = workOf(*flow->bodies.back(), rounds);
    if (flow->kind == HigherOrderCall::Kind::Cond)
      return flopsIn(second) > flopsIn(work) ? second : work;
    work.insert(work.end(), second.begin(), second.end());
    return work;
  }

  /// How often the body runs. A loop whose length is not known is noted, and counts once.
  int64_t roundsOf(const Node& call, const HigherOrderCall& flow) {
    using enum HigherOrderCall::Kind;
    if (flow.isRegion() || flow.kind == Cond) return 1;
    const Value* rows = flow.kind == WhileLoop ? nullptr : flow.operands[flow.carried]->value();
    const auto geometry = rows != nullptr ? example_.geometryOf(*rows) : std::nullopt;
    if (geometry && !geometry->sizes.empty()) return geometry->sizes.front();
    openLoops_.push_back(call.name());
    return 1;
  }

  void countState() {
    std::set<std::string_view> counted;
    // A pass gives a folded tensor a name in the root module, so its reader says more than its FQN.
    for (const Node* call : straightLine(program_)) {
      forEachRead(*call, [&](const Value& operand) {
        if (operand.isStored() && counted.insert(operand.spec()->fqn).second)
          countTensor(operand.spec()->fqn, call);
      });
    }
    std::set<std::string_view> returned;
    program_.graph().exit().forEachOperand([&](const Value& output) {
      if (output.isStored()) returned.insert(output.spec()->fqn);
    });
    for (const OutputSpec& spec : program_.outputSpecs) returned.insert(spec.target);
    for (const auto& [fqn, stored] : program_.state) {
      // Without values a file shows no ties, but the graph reads just one of the tied names.
      const bool counts = stored.tensor.hasValues() || stored.pickled || returned.contains(fqn);
      if (counts && !counted.contains(fqn)) countTensor(fqn, nullptr);
    }
  }

  void countTensor(const std::string& fqn, const Node* reader) {
    const Stored& stored = program_.state.at(fqn);
    const Tensor& tensor = stored.tensor;
    const Cost::Part part{.stateBytes = tensor.hasValues() || stored.pickled
                                            ? payloads_.add(stored)
                                            : saturatingMultiply(std::min(tensor.geometry.span(),
                                                                          tensor.geometry.numel()),
                                                                 itemSize(tensor.dtype))};
    cost_.stateBytes = saturatingAdd(cost_.stateBytes, part.stateBytes);
    std::string module(reader != nullptr ? reader->metadata().modulePath() : "");
    if (module.empty() && contains(fqn, ".")) module = fqn.substr(0, fqn.rfind('.'));
    cost_.modules[module].include(part);
    if (reader != nullptr) cost_.operators[reader->op()].include(part);
  }

  void noteUncounted(std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty()) cost_.uncounted.push_back(fmt::format("{}: {}", what, listSome(names)));
  }

  const Program& program_;
  const Example& example_;
  ActivationMemory memory_;
  PayloadCounter payloads_;
  Cost cost_;
  std::vector<std::string> dataDependent_;
  std::vector<std::string> openLoops_;
  std::vector<std::string> unknownOperators_;
};

}  // namespace

void Cost::Part::include(const Part& other) {
  for (const auto figure : {&Part::calls, &Part::flops, &Part::resultBytes, &Part::stateBytes})
    this->*figure = saturatingAdd(this->*figure, other.*figure);
}

Cost Cost::of(const Program& program, const Example& example) {
  return Counter(program, example).count();
}

void Cost::addPeakInIntegers(const Program& program) {
  const ActivationMemory memory = ActivationMemory::inIntegers(program, Example(program));
  peakIntegerBytes = memory.peakBytes;
  if (memory.peakCall != nullptr) integerPeakAt = Site::of(*memory.peakCall);
}

void Cost::include(const Cost& other) {
  for (const auto figure : {&Cost::flops, &Cost::stateBytes, &Cost::inputBytes})
    this->*figure = saturatingAdd(this->*figure, other.*figure);
  if (other.peakActivationBytes > peakActivationBytes) {
    peakActivationBytes = other.peakActivationBytes;
    peakAt = other.peakAt;
  }
  for (const auto& [op, part] : other.operators) operators[op].include(part);
  for (const auto& [path, part] : other.modules) modules[path].include(part);
  symbols.insert(other.symbols.begin(), other.symbols.end());
  uncounted.insert(uncounted.end(), other.uncounted.begin(), other.uncounted.end());
}

}  // namespace pt2opt
