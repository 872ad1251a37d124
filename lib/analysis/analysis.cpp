#include "analysis/analysis.h"

#include <algorithm>
#include <unordered_map>

#include "ir/higher_order.h"
#include "ir/names.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool isContiguous(const Value& value) {
  if (value.tensorType() == nullptr) return true;
  const std::optional<Geometry> geometry = value.tensorType()->exampleGeometry();
  return geometry && geometry->isContiguous();
}

}  // namespace

bool Protection::skips(const Node& node) const { return matchesNode(skip, node); }

bool Protection::skips(const Value& input) const { return matchesInput(skip, input); }

Reason Protection::of(const Program& program, const Value& input) const {
  if (skips(input)) return Reason::Skipped;
  const Stored& stored = program.storedFor(input);
  if (stored.form != Stored::Form::Tensor) return Reason::Opaque;
  const Freeze needed = input.is(InputKind::Parameter) ? Freeze::All
                        : input.is(InputKind::Buffer)  ? Freeze::Buffers
                                                       : Freeze::Constants;
  // Nobody has weights to reload into a tensor that this run made.
  return freeze <= needed || stored.sources ? Reason::None : Reason::NotFrozen;
}

Analysis::Analysis(const Program& program, Backend& backend, const Protection& protection)
    : program_(program), backend_(backend), protection_(protection) {
  visitInputs();
  visit(program.graph());
  visitOutputs();
  spreadWritesOverUserInputs();
  hasWrites_ = std::ranges::any_of(facts_, &AliasFacts::isWritten);
}

Analysis::Group Analysis::groupOf(const Value& value) const {
  while (parents_.size() <= value.id()) {
    parents_.push_back(static_cast<Group>(parents_.size()));
    facts_.emplace_back();
  }
  Group group = value.id();
  while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
  return group;
}

void Analysis::share(const Value& a, const Value& b) {
  const Group first = groupOf(a);
  const Group second = groupOf(b);
  const auto [kept, merged] = std::minmax(first, second);
  parents_[merged] = kept;
  for (const auto fact :
       {&AliasFacts::isWritten, &AliasFacts::isReturned, &AliasFacts::isReshaped,
        &AliasFacts::isStorageSeen, &AliasFacts::entersControlFlow, &AliasFacts::leavesControlFlow,
        &AliasFacts::hasInput, &AliasFacts::requiresGrad, &AliasFacts::isLazy,
        &AliasFacts::hasGradientOutput, &AliasFacts::isProtected}) {
    facts_[kept].*fact |= facts_[merged].*fact;
  }
}

void Analysis::visitInputs() {
  std::unordered_map<const void*, const Value*> firstOn;
  for (const auto& input : program_.graph().inputs()) {
    const TensorType* type = input->tensorType();
    hasPinnedValues_ |= input->isPinned();
    notes_[*input].hasTrueStrides = true;
    factsToEdit(*input) = {.hasInput = true, .requiresGrad = type != nullptr && type->requiresGrad};
    notes_[*input].mayBeTracked = facts(*input).requiresGrad;
    if (!input->isStored()) continue;

    const Stored& stored = program_.storedFor(*input);
    const Tensor& tensor = stored.tensor;
    const std::optional<Geometry> recorded = type != nullptr ? type->geometry() : std::nullopt;
    notes_[*input].hasTrueStrides = recorded && recorded->strides == tensor.geometry.strides;
    notes_[*input].isOpaque = stored.form == Stored::Form::Subclass;
    factsToEdit(*input).requiresGrad |= tensor.requiresGrad;
    factsToEdit(*input).isProtected = protection_.of(program_, *input) == Reason::NotFrozen;
    const bool hasBytes = tensor.hasValues() && tensor.storage->size() > 0;
    const void* identity = hasBytes ? static_cast<const void*>(tensor.storage.get()) : &stored;
    share(*input, *firstOn.try_emplace(identity, input.get()).first->second);
  }
}

void Analysis::visit(const Graph& graph) {
  for (const Node& node : graph.nodes()) visit(node);
}

void Analysis::visit(const Node& node) {
  const Effects& effects = effects_[node] =
      effectsOf(node, backend_, node.self() != nullptr && hasTrueStrides(*node.self()));
  for (const Effects::Alias& alias : effects.aliases) share(*alias.result, *alias.operand);
  for (const Value* written : effects.writes) {
    if (effects.isUnknown) share(*written, *effects.writes.front());
    factsToEdit(*written).isWritten = true;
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
  const bool isPredicted = !effects.isUnknown && predictsStrides(node);
  for (const auto& result : node.results()) {
    notes_[*result] = {.isOpaque = opaque && result->tensorType() != nullptr,
                       .hasTrueStrides = isPredicted,
                       .mayBeTracked = isTracked};
    const bool isComplex = result->tensorType() != nullptr &&
                           numberKind(result->tensorType()->dtype) == NumberKind::Complex;
    factsToEdit(*result).isLazy |= isComplex || atenName(node) == "_neg_view";
    hasPinnedValues_ |= result->isPinned();
    // It may also have kept its result, to write to it later.
    factsToEdit(*result).isWritten |= effects.isUnknown;
  }
  if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
    visitBodies(node, *call);
    return;
  }
  for (const Graph* body : node.subgraphs()) {
    forEachNode(*body, [&](const Node& inner) {
      inner.forEachOperand([&](const Value& operand) { factsToEdit(operand).isWritten = true; });
    });
    body->exit().forEachOperand([&](const Value& output) { factsToEdit(output).isWritten = true; });
  }
}

void Analysis::visitBodies(const Node& node, const HigherOrderCall& call) {
  using Kind = HigherOrderCall::Kind;
  std::vector<Value*> results;
  auto next = node.results().begin();
  for (const Return& returned : node.returns()) {
    if (returned.form == Return::Form::Absent) results.push_back(nullptr);
    for (size_t i = 0; i < returned.count; ++i) results.push_back((next++)->get());
  }
  for (const Graph* body : call.bodies) {
    for (size_t i = 0; i < call.operands.size(); ++i) {
      Value* operand = call.operands[i]->value();
      if (operand == nullptr) continue;
      const bool isShared = i >= call.firstShared;
      notes_[*body->inputs()[i]] = {.boundTo = isShared ? operand : nullptr,
                                    .isOpaque = isOpaque(*operand),
                                    .hasTrueStrides = isShared && hasTrueStrides(*operand),
                                    .mayBeTracked = mayBeTracked(*operand)};
      share(*body->inputs()[i], *operand);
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
        notes_[*results[i]] = {.boundTo = output,
                               .isOpaque = isOpaque(*output),
                               .hasTrueStrides = hasTrueStrides(*output),
                               .mayBeTracked = mayBeTracked(*output)};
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
      input->isStored() ? stored.emplace(input->spec->fqn, input.get())
                        : passed.emplace(input->name, input.get());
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
    }
  }
}

/// A caller may pass one tensor for two inputs.
void Analysis::spreadWritesOverUserInputs() {
  const std::vector<Value*> inputs = program_.inputsOfKind(InputKind::User);
  if (std::ranges::none_of(inputs, [&](const Value* input) { return facts(*input).isWritten; }))
    return;
  for (const Value* input : inputs) factsToEdit(*input).isWritten |= input->tensorType() != nullptr;
}

bool Analysis::predictsStrides(const Node& node) const {
  const std::string_view name = atenName(node);
  if (isOneOf(name, {"mm", "addmm", "bmm", "linear", "embedding", "layer_norm", "native_layer_norm",
                     "softmax", "_softmax"})) {
    return true;
  }
  const Argument* format = node.argument("memory_format");
  const MemoryFormat* asked = format != nullptr ? format->literal<MemoryFormat>() : nullptr;
  if (name == "clone" && asked != nullptr && *asked != MemoryFormat::Preserve) return true;

  bool operandsAreTrue = true;
  bool hasTensors = false;
  node.forEachOperand([&](const Value& operand) {
    hasTensors |= operand.tensorType() != nullptr;
    operandsAreTrue &= operand.tensorType() == nullptr || hasTrueStrides(operand);
  });
  const OperatorSchema* schema = name.empty() ? nullptr : backend_.schema(node.op());
  if (schema == nullptr || !operandsAreTrue) return false;
  if (!hasTensors || !effects(node).aliases.empty() ||
      isOneOf(name, {"clone", "to", "_to_copy", "contiguous", "reshape", "flatten"})) {
    return true;
  }
  if (schema->isPointwise && !name.starts_with("log_sigmoid")) return true;
  // Kernels and their meta twins disagree about what to do with an unusual layout, not without one.
  bool isPlain = !name.starts_with("linalg") && !name.starts_with("_linalg") &&
                 !contains(name, "fft") && !contains(name, "attention");
  node.forEachOperand([&](const Value& operand) { isPlain = isPlain && isContiguous(operand); });
  return isPlain && std::ranges::all_of(node.results(),
                                        [](const auto& result) { return isContiguous(*result); });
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
