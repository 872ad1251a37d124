#include "fold/timeline.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/checks.h"
#include "analysis/operators.h"
#include "analysis/views.h"
#include "eval/interpreter.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/wrapped_call.h"

namespace pt2opt {
namespace {

constexpr auto kEverySlot = [](const Argument&) { return true; };

Timeline::Provenance merged(const Timeline::Provenance& a, const Timeline::Provenance& b) {
  return {a.firstStored != nullptr ? a.firstStored : b.firstStored, unite({a.sources, b.sources}),
          a.isDequantized || b.isDequantized};
}

/// Whether the input is a parameter of one-byte numbers. Such a buffer is more likely a mask.
bool isQuantizedWeight(const Value* input) {
  return input != nullptr && input->is(InputKind::Parameter) && input->tensorType() != nullptr &&
         itemSize(input->tensorType()->dtype) == 1;
}

/// Whether the call gives for a blank tensor of the recorded type what it gives for `operand`.
bool canStandIn(const Node& node, const Value& operand, const Analysis& analysis) {
  if (analysis.effects(node).isCheck) return passesTypeCheck(node, analysis);
  return has(node, Trait::LaysOutLikeSelf) ? hasExactRecord(operand, analysis)
                                           : analysis.trustIn(operand) >= Trust::DType;
}

}  // namespace

Timeline::Timeline(Rewriter& rewriter, const FoldPolicy& policy, const Evaluator& evaluator,
                   const Refusals& refusals)
    : analysis_(rewriter.analysis()), policy_(policy), evaluator_(evaluator), refusals_(refusals) {
  Graph& top = rewriter.program().graph();
  for (const auto& input : top.inputs()) {
    if (!input->isStored()) continue;
    const Tensor& tensor = rewriter.program().storedFor(*input).tensor;
    Fact& fact = facts_[*input];
    Reason reason = analysis_.whyNotFrozen(*input);
    const std::optional<Reason> usability = evaluator.judge(tensor);
    if (reason == Reason::None) reason = usability.value_or(Reason::None);
    fact.state =
        reason == Reason::None && usability == Reason::None ? State::Known : State::Blocked;
    fact.obstacle =
        reason == Reason::Written ? obstacleOfWrite(analysis_.writerOf(*input)) : Obstacle{reason};
    fact.provenance = {input.get(), rewriter.sourcesOf(*input)};
  }
  steps_.reserve(top.nodes().size() + 1);
  addGraph(top, {});
  addStep(top.exit(), {}, kEverySlot);
  findRepresentativesOfInputs(rewriter.program());
  findRepresentativesOfResults();
}

/// Where an earlier fold stored values with one representative, they are now equal views of one
/// storage.
void Timeline::findRepresentativesOfInputs(const Program& program) {
  std::unordered_map<const Storage*, const Value*> firstOn;
  const auto layoutOf = [&](const Value& input) {
    const Tensor& tensor = program.storedFor(input).tensor;
    return std::tie(tensor.dtype, tensor.geometry, tensor.device, tensor.requiresGrad);
  };
  for (const auto& input : program.graph().inputs()) {
    if (facts_.get(*input).state != State::Known) continue;
    const Storage* storage = program.storedFor(*input).tensor.storage.get();
    if (storage == nullptr) continue;
    const auto [first, isNew] = firstOn.try_emplace(storage, input.get());
    if (!isNew && layoutOf(*input) == layoutOf(*first->second))
      representatives_[*input] = first->second;
  }
}

void Timeline::findRepresentativesOfResults() {
  std::unordered_map<std::string, const Value*> firstByCall;
  for (const Step& step : steps_) {
    const Node& node = *step.node;
    const TensorType* type = node.result() != nullptr ? node.result()->tensorType() : nullptr;
    if (!step.isKnown() || type == nullptr || node.quantization() || node.hasSubgraphs() ||
        step.autocast) {
      continue;
    }
    const auto isWritten = [&](const Read& read) { return !writersOf(*read.origin).empty(); };
    if (!writersOf(*node.result()).empty() || std::ranges::any_of(step.reads, isWritten)) continue;
    // All that matters of a shape-only operand shows in the type of the result.
    const bool hasShapeOnlySelf = step.hasShapeOnlySelf();
    std::string call = callKey(node, [&](const Value& operand) {
      return hasShapeOnlySelf && &operand == node.self() ? UINT32_MAX
                                                         : representativeOf(originOf(operand)).id();
    });
    if (hasShapeOnlySelf) {
      call +=
          toString(node.result()->type()) + toString(type->geometry().value_or(Geometry()).strides);
    }
    representatives_[*node.result()] =
        firstByCall.try_emplace(std::move(call), node.result()).first->second;
  }
}

const std::vector<Timeline::Index>& Timeline::writersOf(const Value& value) const {
  static const std::vector<Index> kNone;
  const auto found = writes_.find(analysis_.aliasSetOf(value));
  return found != writes_.end() ? found->second.known : kNone;
}

Timeline::Provenance Timeline::provenanceOf(const Value& origin) const {
  const auto found = writes_.find(analysis_.aliasSetOf(origin));
  return found != writes_.end() ? merged(facts_.get(origin).provenance, found->second.provenance)
                                : facts_.get(origin).provenance;
}

Timeline::Obstacle Timeline::obstacleOfWrite(const Node* writer) const {
  const bool isUnknown = writer != nullptr && analysis_.effects(*writer).isUnknown;
  return {isUnknown ? Reason::UnknownOperator : Reason::Written, writer};
}

void Timeline::addGraph(Graph& graph, const Mode& mode) {
  for (Node& node : graph.nodes()) {
    const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
    if (call && call->isRegion()) {
      addRegion(node, *call, mode);
    } else if (call && !foldsWhole(node, mode)) {
      addControlFlow(node, *call, mode);
    } else {
      addCall(node, mode);
    }
  }
}

void Timeline::addRegion(Node& node, const HigherOrderCall& call, Mode mode) {
  const auto isOn = [&](size_t index) {
    const auto* flag = node.arguments()[index].argument.literal<bool>();
    return flag == nullptr || *flag;
  };
  if (call.kind == HigherOrderCall::Kind::GradMode) {
    mode.enablesGrad = isOn(0);
  } else if (const auto* device = node.arguments()[0].argument.literal<std::string>();
             device == nullptr || *device != "cpu") {
    // A region that turns autocast off may be for another device than the one around it.
    mode.hasForeignAutocast |= isOn(2);
  }
  mode.autocast = optionsInside(node, {mode.autocast}).autocast;

  Graph& body = *call.bodies.front();
  for (const auto& input : body.inputs()) bind(*input);
  addGraph(body, mode);
  // A result that a preserved signature names has to stay a result of the region. So the body has
  // to go on returning it, and its exit counts as a reader.
  std::unordered_set<const Value*> pinned;
  for (const auto& result : node.results()) {
    if (result->isPinned()) {
      pinned.insert(analysis_.boundTo(*result));
    } else {
      bind(*result);
    }
  }
  if (!pinned.empty())
    addStep(body.exit(), mode, [&](const Argument& slot) { return pinned.contains(slot.value()); });
}

void Timeline::addControlFlow(Node& node, const HigherOrderCall& call, Mode mode) {
  mode.isInControlFlow = true;
  // The bodies read these operands under their origins, so the call itself is no reader of them.
  std::unordered_set<const Argument*> transparent;
  for (size_t i = call.firstShared; i < call.operands.size(); ++i) {
    const Value* operand = call.operands[i]->value();
    if (operand == nullptr || analysis_.facts(*operand).isWritten) continue;
    transparent.insert(call.operands[i]);
    for (const Graph* body : call.bodies) bind(*body->inputs()[i]);
  }
  addStep(node, mode, [&](const Argument& slot) { return !transparent.contains(&slot); });
  bool isConstant = true;
  node.forEachOperand(
      [&](Value& operand) { isConstant &= stateNow(originOf(operand)).first != State::Varying; });
  if (isConstant && policy_.judge(node)) {
    steps_.back().state = State::Blocked;
    const Reason refused = refusals_.toCompute.get(node).reason;
    steps_.back().obstacle = {refused != Reason::None ? refused : Reason::ControlFlow, &node};
    for (const auto& result : node.results())
      facts_[*result] = {State::Blocked, steps_.back().obstacle};
  }
  for (Graph* body : call.bodies) {
    addGraph(*body, mode);
    addStep(body->exit(), mode, kEverySlot);
  }
}

void Timeline::bind(const Value& value) {
  if (Value* bound = analysis_.boundTo(value)) {
    Value* origin = &originOf(*bound);
    facts_[value].origin = origin;
  }
}

Timeline::Step& Timeline::addStep(Node& node, const Mode& mode,
                                  FunctionRef<bool(const Argument&)> isRead) {
  Step& step = steps_.emplace_back(
      Step{.node = &node, .autocast = mode.autocast, .isInControlFlow = mode.isInControlFlow});
  size_t index = 0;
  for (const NamedArgument& named : node.arguments()) {
    forEachSlot(named.argument, [&](const Argument& slot) {
      if (isRead(slot)) step.reads.push_back({index, &originOf(*slot.value())});
      ++index;
    });
  }
  return step;
}

void Timeline::addCall(Node& node, const Mode& mode) {
  const Index index = steps_.size();
  // A token only orders calls. So a check does not wait for the one it takes, and the one it gives
  // is never stored.
  const Value* token = tokenOf(node);
  Step& step = addStep(node, mode, [&](const Argument& slot) { return slot.value() != token; });
  step.isInControlFlow |= node.hasSubgraphs();
  step.state = State::Known;
  Obstacle obstacle;
  for (Read& read : step.reads) {
    read.isShapeOnly = read.slot == 0 && isShapeOnly(node, *read.origin);
    if (read.isShapeOnly) continue;
    const auto [state, why] = stateNow(*read.origin);
    step.state = std::min(step.state, state);
    if (obstacle.reason == Reason::None) obstacle = why;
  }
  if (step.state != State::Varying) {
    const std::optional<Reason> own = judge(node, mode);
    if (own != Reason::None) step.state = State::Blocked;
    if (own && *own != Reason::None) obstacle = {*own, &node};
    if (own) step.obstacle = obstacle;
  }

  const Provenance provenance = step.isKnown() ? provenanceOf(step) : Provenance();
  for (const auto& result : node.results() | std::views::drop(token != nullptr ? 1 : 0))
    facts_[*result] = {step.state, obstacle, step.isKnown() ? index : kNever, nullptr, provenance};
  const Effects& effects = analysis_.effects(node);
  for (const Value* written : effects.writes) {
    Writes& writes = writes_[analysis_.aliasSetOf(*written)];
    if (!step.isKnown()) {
      if (writes.unknownBecause.reason == Reason::None)
        writes.unknownBecause =
            effects.isRandom ? Obstacle{Reason::Random, &node} : obstacleOfWrite(&node);
    } else if (writes.known.empty() || writes.known.back() != index) {
      writes.known.push_back(index);
      writes.provenance = merged(writes.provenance, provenance);
    }
  }
}

std::pair<Timeline::State, Timeline::Obstacle> Timeline::stateNow(const Value& origin) const {
  const Fact& fact = facts_.get(origin);
  if (fact.state != State::Known || !analysis_.facts(origin).isWritten)
    return {fact.state, fact.obstacle};
  const auto writes = writes_.find(analysis_.aliasSetOf(origin));
  const bool isUnknown =
      writes != writes_.end() && writes->second.unknownBecause.reason != Reason::None;
  return isUnknown ? std::pair(State::Blocked, writes->second.unknownBecause)
                   : std::pair(State::Known, Obstacle());
}

bool Timeline::isShapeOnly(const Node& node, const Value& origin) const {
  const TensorType* type = origin.tensorType();
  if (node.self() == nullptr || !has(node, Trait::TakesTemplate, Trait::ChecksType) ||
      type == nullptr || type->layout != Layout::Strided || !type->geometry()) {
    return false;
  }
  int reads = 0;
  node.forEachOperand([&](const Value& operand) { reads += &operand == node.self() ? 1 : 0; });
  if (reads > 1 || !canStandIn(node, origin, analysis_)) return false;
  if (stateNow(origin).first == State::Known) return true;
  // The operand is not known. A check on it may test the caller's input, so the check has to stay.
  // And folding any other call drops a use of the operand, which may leave it to be read by a
  // preserved signature alone; `run_decompositions()` fails on that.
  return !analysis_.effects(node).isCheck && !analysis_.hasPinnedValues();
}

std::optional<Reason> Timeline::judge(const Node& node, const Mode& mode) const {
  const std::optional<Reason> declined = policy_.judge(node);
  if (!declined) return std::nullopt;
  const Effects& effects = analysis_.effects(node);
  if (const Reason reason = analysis_.whyUntouchable(node); reason != Reason::None) return reason;
  if (effects.lacksKernel) return Reason::UnknownOperator;
  if (effects.isRandom) return Reason::Random;
  if (effects.isExternal) return Reason::Effect;
  if (has(node, Trait::DependsOnMachine)) return Reason::Machine;
  if (givesSparse(node)) return Reason::Sparse;
  if (mode.enablesGrad) return Reason::GradEnabled;
  if (mode.hasForeignAutocast) return Reason::Autocast;
  if (const Reason reason = evaluator_.judge(node); reason != Reason::None) return reason;
  return *declined != Reason::None ? *declined : refusals_.toCompute.get(node).reason;
}

/// Whether control flow can be computed as one step: all that goes in is known, and all that is
/// inside could be folded.
bool Timeline::foldsWhole(Node& node, const Mode& mode) const {
  bool folds = judge(node, mode) == Reason::None;
  node.forEachOperand([&](Value& operand) {
    folds = folds && stateNow(originOf(operand)).first == State::Known &&
            !analysis_.facts(operand).isWritten;
  });
  for (const Graph* body : node.subgraphs()) {
    if (!folds) break;
    forEachNode(*body, [&](const Node& inner) {
      const std::optional<HigherOrderCall> call = HigherOrderCall::of(inner);
      folds = folds && judge(inner, mode) == Reason::None && !isDequantize(inner) &&
              !(call && call->isRegion());
      inner.forEachOperand([&](const Value& operand) { folds = folds && !operand.isStored(); });
    });
    body->exit().forEachOperand([&](const Value& output) { folds = folds && !output.isStored(); });
  }
  return folds;
}

Timeline::Provenance Timeline::provenanceOf(const Step& step) const {
  Provenance provenance{.isDequantized = isDequantize(*step.node)};
  std::vector<Sources> sources;
  for (const Read& read : step.reads) {
    if (read.isShapeOnly) continue;
    Provenance own = provenanceOf(*read.origin);
    if (provenance.firstStored == nullptr) provenance.firstStored = own.firstStored;
    provenance.isDequantized |= own.isDequantized;
    sources.push_back(std::move(own.sources));
  }
  provenance.isDequantized |= isQuantizedWeight(provenance.firstStored) && widensBytes(*step.node);
  provenance.isDequantized &= !isQuantize(*step.node);
  provenance.sources = unite(sources);
  return provenance;
}

}  // namespace pt2opt
