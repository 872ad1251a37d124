#include "analysis/analysis.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/sizes.h"
#include "analysis/strides.h"
#include "infer/derive.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"

namespace pt2opt {
namespace {

/// Whether every size in a loop is the same in each of its rounds, and on every call.
bool isStatic(const HigherOrderCall& loop, const Analysis& analysis) {
  bool holds = std::ranges::all_of(loop.operands, [&](const Argument* operand) {
    return operand->value() == nullptr || analysis.trustIn(*operand->value()) >= Trust::Sizes;
  });
  for (const Graph* body : loop.bodies) {
    forEachGraph(*body, [&](const Graph& graph) {
      forEachValue(graph, [&](const Value& value) { holds = holds && !isDynamic(value); });
    });
  }
  return holds;
}

}  // namespace

Analysis::Analysis(const Program& program, Backend& backend, const Protection& protection)
    : program_(program),
      backend_(backend),
      protection_(protection),
      deriver_(std::make_shared<TypeDeriver>(program, backend)) {
  visitInputs();
  visit(program.graph());
  visitOutputs();
  spreadWritesThroughCaller();
}

void Analysis::add(const Node& node) {
  if (placeOfEffects_.get(node) == 0) visit(node);
}

Analysis::AliasSet Analysis::aliasSetOf(const Value& value) const {
  while (parents_.size() <= value.id()) {
    parents_.push_back(static_cast<AliasSet>(parents_.size()));
    facts_.emplace_back();
  }
  AliasSet set = value.id();
  while (parents_[set] != set) set = parents_[set] = parents_[parents_[set]];
  return set;
}

void Analysis::share(const Value& a, const Value& b) {
  const AliasSet first = aliasSetOf(a);
  const AliasSet second = aliasSetOf(b);
  const auto [kept, merged] = std::minmax(first, second);
  parents_[merged] = kept;
  for (const auto fact :
       {&AliasFacts::isWritten, &AliasFacts::isReturned, &AliasFacts::isReshaped,
        &AliasFacts::isStorageSeen, &AliasFacts::entersControlFlow, &AliasFacts::leavesControlFlow,
        &AliasFacts::hasInput, &AliasFacts::requiresGrad, &AliasFacts::isLazy,
        &AliasFacts::hasGradientOutput, &AliasFacts::isProtected}) {
    facts_[kept].*fact |= facts_[merged].*fact;
  }
  if (facts_[kept].writer == nullptr) facts_[kept].writer = facts_[merged].writer;
}

void Analysis::visitInputs() {
  std::unordered_map<const void*, const Value*> firstOn;
  for (const auto& input : program_.graph().inputs()) {
    const TensorType* type = input->tensorType();
    hasPinnedValues_ |= input->isPinned();
    // A caller's tensor with the exported layout may have any stride where its size is 1.
    notes_[*input].trust = type != nullptr ? Trust::Strides : Trust::Sizes;
    if (type != nullptr)
      notes_[*input].regularity = pt2opt::regularityOf(*type, Regularity::Unknown);
    factsToEdit(*input) = {.hasInput = true, .requiresGrad = type != nullptr && type->requiresGrad};
    notes_[*input].mayBeTracked = facts(*input).requiresGrad;
    if (!input->isStored()) continue;

    const Stored& stored = program_.storedFor(*input);
    const Tensor& tensor = stored.tensor;
    const std::optional<Geometry> recorded = type != nullptr ? type->geometry() : std::nullopt;
    if (!recorded || !addressAlike(*recorded, tensor.geometry)) notes_[*input].trust = Trust::Sizes;
    notes_[*input].regularity = pt2opt::regularityOf(tensor.geometry);
    notes_[*input].isOpaque = stored.form == Stored::Form::Subclass;
    factsToEdit(*input).requiresGrad |= tensor.requiresGrad;
    factsToEdit(*input).isProtected = protection_.of(program_, *input) == Reason::NotFrozen;
    // Inputs on one storage are aliases. Those without bytes are so only if they have one FQN.
    const bool hasBytes = tensor.hasValues() && tensor.storage->size() > 0;
    const void* identity = hasBytes ? static_cast<const void*>(tensor.storage.get()) : &stored;
    share(*input, *firstOn.try_emplace(identity, input.get()).first->second);
  }
}

void Analysis::visit(const Graph& graph) {
  for (const Node& node : graph.nodes()) visit(node);
}

void Analysis::visit(const Node& node) {
  Trust least = Trust::Strides;
  node.forEachOperand([&](const Value& operand) {
    if (operand.tensorType() != nullptr || trustIn(operand) < Trust::Sizes)
      least = std::min(least, trustIn(operand));
  });
  const Effects& effects =
      allEffects_.emplace_back(effectsOf(node, backend_, least, protection_.pureOperators));
  placeOfEffects_[node] = allEffects_.size() - 1;
  for (const Effects::Alias& alias : effects.aliases) share(*alias.result, *alias.operand);
  for (const Value* written : effects.writes) {
    if (effects.isUnknown) share(*written, *effects.writes.front());
    noteWrite(*written, node);
    factsToEdit(*written).isReshaped |= effects.reshapes;
  }
  // An unknown Python function may wrap its result, as those of vmap do.
  bool opaque = effects.isUnknown && node.op().starts_with("torch.");
  bool isTracked = false;
  node.forEachOperand([&](const Value& operand) {
    opaque |= isOpaque(operand);
    isTracked |= mayBeTracked(operand);
    factsToEdit(operand).isStorageSeen |= effects.seesStorage;
  });
  lacksDerivative_ |= atenName(node) == "_weight_int8pack_mm";
  if (accessedAttribute(node) != nullptr)
    opaque = SubclassPart::of(program_, *node.result()).tensor == nullptr;
  for (const auto& result : node.results()) {
    notes_[*result] = {.isOpaque = opaque && result->tensorType() != nullptr,
                       .mayBeTracked = isTracked};
    const bool isComplex = result->tensorType() != nullptr &&
                           numberKind(result->tensorType()->dtype) == NumberKind::Complex;
    factsToEdit(*result).isLazy |= isComplex || has(node, Trait::GivesLazy);
    hasPinnedValues_ |= result->isPinned();
    // An unknown operator may also hold on to its result, and write to it later.
    if (effects.isUnknown) noteWrite(*result, node);
  }
  judgeTypes(node);
  if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
    visitBodies(node, *call);
    return;
  }
  // The bodies of an unknown call are not analysed, so all that they read counts as written.
  for (const Graph* body : node.subgraphs()) {
    forEachNode(*body, [&](const Node& inner) {
      inner.forEachOperand([&](const Value& operand) { noteWrite(operand, node); });
    });
    body->exit().forEachOperand([&](const Value& output) { noteWrite(output, node); });
  }
}

void Analysis::noteWrite(const Value& value, const Node& writer) {
  AliasFacts& known = factsToEdit(value);
  hasWrites_ = known.isWritten = true;
  if (known.writer == nullptr) known.writer = &writer;
}

void Analysis::judgeTypes(const Node& node) {
  const Trust sizes = trustInSizes(node, *this);
  for (const auto& result : node.results()) {
    const TensorType* type = result->tensorType();
    const bool isPlain = type != nullptr && type->layout == Layout::Strided &&
                         !effects(node).isUnknown && !node.hasSubgraphs();
    const StrideFacts strides = isPlain ? strideFactsOf(*result, sizes, *this) : StrideFacts();
    notes_[*result].trust = strides.areRecorded ? Trust::Strides : sizes;
    notes_[*result].regularity =
        strides.areRecorded ? pt2opt::regularityOf(*type, strides.regularity) : strides.regularity;
  }
}

/// The notes for `value`, which is another name for `bound` across the edge of a subgraph.
Analysis::Notes Analysis::notesAcrossEdge(const Value& value, Value& bound) const {
  Notes notes = notes_.get(bound);
  notes.boundTo = &bound;
  notes.isTarget = false;
  const TensorType* own = value.tensorType();
  const TensorType* other = bound.tensorType();
  if (own != nullptr && (other == nullptr || !own->isLaidOutLike(*other))) {
    const bool hasSameSizes = other != nullptr && own->sizes == other->sizes;
    notes.trust = std::min(notes.trust, hasSameSizes ? Trust::Sizes : Trust::DType);
  }
  return notes;
}

void Analysis::visitBodies(const Node& node, const HigherOrderCall& call) {
  using Kind = HigherOrderCall::Kind;
  std::vector<Value*> results;
  auto next = node.results().begin();
  for (const Return& returned : node.returns()) {
    if (returned.form == Return::Form::Absent) results.push_back(nullptr);
    for (size_t i = 0; i < returned.count; ++i) results.push_back((next++)->get());
  }
  // What a loop hands to its body, and what it returns, is recorded from one round alone.
  const bool isLoop = call.kind != Kind::Cond && !call.isRegion();
  const Trust passed = !isLoop || isStatic(call, *this) ? Trust::Sizes : Trust::Nothing;
  for (const auto& result : node.results()) notes_[*result].trust = passed;
  for (const Graph* body : call.bodies) {
    for (size_t i = 0; i < call.operands.size(); ++i) {
      Value* operand = call.operands[i]->value();
      if (operand == nullptr) continue;
      const Value& input = *body->inputs()[i];
      notes_[input] = i >= call.firstShared ? notesAcrossEdge(input, *operand)
                                            : Notes{.isOpaque = isOpaque(*operand),
                                                    .trust = passed,
                                                    .mayBeTracked = mayBeTracked(*operand)};
      share(input, *operand);
      factsToEdit(*operand).entersControlFlow |= !call.isRegion();
    }
    visit(*body);
    if (call.kind == Kind::WhileLoop && body == call.bodies.front()) continue;
    for (size_t i = 0; i < body->outputs().size(); ++i) {
      Value* output = body->outputs()[i].argument.value();
      if (output == nullptr) continue;
      factsToEdit(*output).leavesControlFlow |= !call.isRegion();
      if (i < call.carried) share(*output, *body->inputs()[i]);
      if (i >= results.size() || results[i] == nullptr) continue;
      const bool isStacked =
          i >= call.carried && (call.kind == Kind::Map || call.kind == Kind::Scan);
      if (!isStacked) share(*results[i], *output);
      if (call.isRegion()) {
        notes_[*results[i]] = notesAcrossEdge(*results[i], *output);
      } else {
        notes_[*results[i]].trust = std::min(trustIn(*results[i]), trustIn(*output));
      }
    }
  }
}

void Analysis::visitOutputs() {
  std::unordered_multimap<std::string_view, const Value*> stored;
  std::unordered_multimap<std::string_view, const Value*> passed;
  if (std::ranges::any_of(program_.outputSpecs,
                          [](const OutputSpec& spec) { return !spec.target.empty(); })) {
    for (const auto& input : program_.graph().inputs()) {
      input->isStored() ? stored.emplace(input->spec()->fqn, input.get())
                        : passed.emplace(input->name(), input.get());
    }
  }
  auto output = program_.graph().outputs().begin();
  for (const OutputSpec& spec : program_.outputSpecs) {
    for (const Value* value : valuesIn((output++)->argument)) factsToEdit(*value).isReturned = true;
    if (spec.target.empty()) continue;
    for (auto [entry, end] = (spec.targetsStored() ? stored : passed).equal_range(spec.target);
         entry != end; ++entry) {
      notes_[*entry->second].isTarget = true;
      AliasFacts& target = factsToEdit(*entry->second);
      (spec.isMutation() ? target.isWritten : target.hasGradientOutput) = true;
      hasWrites_ |= spec.isMutation();
    }
  }
}

/// A caller may pass one tensor for two inputs, or pass state as an input. So any write to an input
/// or to state may hit every user input, and a write to a user input may hit the state that the
/// program returns.
void Analysis::spreadWritesThroughCaller() {
  const auto& inputs = program_.graph().inputs();
  const auto isWritten = [&](const auto& input) { return facts(*input).isWritten; };
  const auto written = std::ranges::find_if(inputs, isWritten);
  if (written == inputs.end()) return;
  const Node* writer = writerOf(**written);
  const bool writesUserInput = std::ranges::any_of(
      inputs, [&](const auto& input) { return input->is(InputKind::User) && isWritten(input); });
  for (const auto& input : inputs) {
    AliasFacts& known = factsToEdit(*input);
    const bool mayBeHit = input->is(InputKind::User) || (writesUserInput && known.isReturned);
    if (!mayBeHit || known.isWritten || input->tensorType() == nullptr) continue;
    known.isWritten = true;
    known.writer = writer;
  }
}

Reason Analysis::whyNotFrozen(const Value& input) const {
  if (const Reason reason = protection_.of(program_, input); reason != Reason::None) return reason;
  const AliasFacts& known = facts(input);
  if (known.isWritten) return Reason::Written;
  if (known.isReturned) return Reason::Returned;
  if (known.hasGradientOutput) return Reason::Gradient;
  if (known.isProtected) return Reason::NotFrozen;
  return input.isPinned() ? Reason::Preserved : Reason::None;
}

Reason Analysis::whyUntouchable(const Node& node) const {
  for (const Node* enclosing = &node; enclosing != nullptr;
       enclosing = enclosing->graph().owner()) {
    if (protection_.skips(*enclosing)) return Reason::Skipped;
  }
  if (effects(node).isUnknown) return Reason::UnknownOperator;
  if (std::ranges::any_of(node.results(), [](const auto& result) { return result->isPinned(); }))
    return Reason::Preserved;
  bool opaque = false;
  node.forEachOperand([&](const Value& operand) { opaque |= isOpaque(operand); });
  return opaque ? Reason::Opaque : Reason::None;
}

const Value* Analysis::frozenInput(const Value& value) const {
  const Value* outer = &value;
  while (!outer->isStored() && boundTo(*outer) != nullptr) outer = boundTo(*outer);
  return outer->isStored() && whyNotFrozen(*outer) == Reason::None ? outer : nullptr;
}

Reason Analysis::whyNotShareable(const Value& value, const Value& other) const {
  if (value.tensorType() == nullptr) return Reason::None;
  const AliasFacts& a = facts(value);
  const AliasFacts& b = facts(other);
  if (a.isWritten || b.isWritten) return Reason::Written;
  if (a.isStorageSeen || b.isStorageSeen) return Reason::Layout;
  // What leaves a graph must not come to alias an input, or anything else that leaves it.
  const auto leaves = [](const AliasFacts& one) { return one.isReturned || one.leavesControlFlow; };
  if ((leaves(a) && (leaves(b) || b.hasInput || b.entersControlFlow)) ||
      (leaves(b) && (a.hasInput || a.entersControlFlow))) {
    return Reason::Returned;
  }
  return a.entersControlFlow && b.entersControlFlow ? Reason::ControlFlow : Reason::None;
}

}  // namespace pt2opt
