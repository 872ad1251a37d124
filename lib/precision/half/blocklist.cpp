#include "precision/half/blocklist.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>

#include "analysis/operators.h"
#include "calibrate/ranges.h"
#include "edit/autocast.h"
#include "precision/half/digits.h"
#include "precision/weight_rows.h"

namespace pt2opt::precision {
namespace {

/// Visits the tensors that a call takes or gives.
void forEachTensor(const Node& call, FunctionRef<void(const Value&)> visit) {
  call.forEachOperand([&](const Value& operand) {
    if (operand.tensorType() != nullptr) visit(operand);
  });
  for (const auto& result : call.results()) {
    if (result->tensorType() != nullptr) visit(*result);
  }
}

}  // namespace

NormalRange NormalRange::of(DType dtype) {
  return dtype == DType::Float16 ? NormalRange{0x1p-14, 0x1.ffcp15}
                                 : NormalRange{0x1p-126, 0x1.fep127};
}

Blocklist::Blocklist(Rewriter& rewriter, const Request& request, const RangeObserver* ranges)
    : rewriter_(rewriter),
      analysis_(rewriter.analysis()),
      request_(request),
      ranges_(ranges),
      normal_(NormalRange::of(request.dtype)) {
  judgeInterface();
  const Graph& top = rewriter.program().graph();
  forEachGraph(top, [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { judgeMemory(value); });
  });
  forEachNode(top, [&](const Node& call) { keepWide(call, whyNotNarrow(call)); });
  protectQuantizedLayers();
  judgeWeights();
  keepTablesWide(rewriter.program(), *this);
  keepSensitivePathsWide(rewriter.program(), analysis_, request, *this);
  keepLayersOnPositionsWide(rewriter.program(), analysis_, *this);
}

const Obstacle& Blocklist::of(const Value& value) const {
  static const Obstacle kNone;
  const auto found = ofMemory_.find(analysis_.aliasSetOf(value));
  return found != ofMemory_.end() ? found->second : kNone;
}

const Value* Blocklist::storedBehind(const Value& value) const {
  const auto found = stored_.find(analysis_.aliasSetOf(value));
  return found != stored_.end() ? found->second : nullptr;
}

bool Blocklist::overflows(const Value& value) const {
  return ranges_ != nullptr && ranges_->ofMemory(value) > normal_.most;
}

void Blocklist::keepWide(const Value& value, const Obstacle& obstacle) {
  if (obstacle) ofMemory_.try_emplace(analysis_.aliasSetOf(value), obstacle);
}

void Blocklist::keepWide(const Node& call, const Obstacle& obstacle) {
  if (!obstacle) return;
  if (!of(call)) ofCall_[call] = obstacle;
  const Effects& effects = analysis_.effects(call);
  for (const Value* written : effects.writes) keepWide(*written, obstacle);
  for (const Effects::Alias& alias : effects.aliases) keepWide(*alias.operand, obstacle);
  // For these reasons the call has to compute exactly what it did, so its weights stay wide too.
  const Reason reason = obstacle.reason;
  if (reason != Reason::Asked && reason != Reason::Skipped && reason != Reason::Accuracy) return;
  call.forEachOperand([&](const Value& operand) {
    if (storedBehind(operand) != nullptr || has(call, Trait::ChecksType))
      keepWide(operand, obstacle);
  });
}

void Blocklist::judgeInterface() {
  const Program& program = rewriter_.program();
  for (const auto& input : program.graph().inputs()) {
    if (input->isStored()) {
      stored_.try_emplace(analysis_.aliasSetOf(*input), input.get());
      if (matchesInput(request_.keep, *input)) keepWide(*input, {Reason::Asked});
      keepWide(*input, {analysis_.whyNotFrozen(*input)});
      if (!program.storedFor(*input).tensor.hasValues()) keepWide(*input, {Reason::NoValues});
    } else if (!request_.convertsInterface || matchesInput(request_.keep, *input)) {
      keepWide(*input, {Reason::Asked});
    } else if (analysis_.isTarget(*input)) {
      keepWide(*input, {Reason::Written});
    } else if (overflows(*input)) {
      keepWide(*input, {Reason::Large});
    }
  }
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    if (request_.convertsInterface && program.outputSpecs[i].kind == OutputKind::User) continue;
    for (const Value* output : valuesIn(program.graph().outputs()[i].argument))
      keepWide(*output, {Reason::Returned});
  }
}

void Blocklist::judgeMemory(const Value& value) {
  if (value.tensorType() == nullptr) return;
  const AliasFacts& facts = analysis_.facts(value);
  if (!isFloat32(value) || value.tensorType()->layout != Layout::Strided) {
    keepWide(value, {Reason::Unsupported, "it is also seen as another type"});
  } else if (value.isPinned()) {
    keepWide(value, {Reason::Preserved});
  } else if (facts.isStorageSeen) {
    keepWide(value, {Reason::Layout});
  } else if (facts.leavesControlFlow || (facts.entersControlFlow && !storedBehind(value))) {
    // Both branches, and all rounds of a loop, have to agree on the dtype.
    keepWide(value, {Reason::ControlFlow});
  }
}

Obstacle Blocklist::whyNotNarrow(const Node& call) const {
  if (const Reason reason = analysis_.whyUntouchable(call); reason != Reason::None) return {reason};
  const Role role = roleOf(call);
  if (role == Role::Neutral) return {};
  if (matchesNode(request_.keep, call)) return {Reason::Asked};
  if (isUnderAutocast(call)) return {Reason::Unsupported, "an autocast region sets its precision"};
  if (role == Role::View) return {};
  if (role == Role::Delicate || role == Role::Periodic) return {Reason::Delicate};
  if (role == Role::Other) return {Reason::Unsupported};

  bool isOdd = false;
  forEachTensor(call, [&](const Value& value) {
    const TensorType& type = *value.tensorType();
    isOdd |= (isInexact(type.dtype) && !isFloat32(value)) || type.layout != Layout::Strided;
  });
  if (isOdd) return {Reason::Unsupported, "it has other floats than dense float32"};
  // Each device has its own idea of the dtype of a norm's statistics.
  for (const auto& result : call.results() | std::views::drop(1)) {
    if (isFloat32(*result) && result->isUsed())
      return {Reason::Unsupported, "its statistics are used"};
  }
  if (role == Role::Lookup) return {};
  const Obstacle literal = whyLiteralsDoNotFit(call);
  return literal ? literal : whyTooLarge(call);
}

/// Calibration cannot replace this test: a mask of `finfo.min` shows in no result unless a batch
/// happens to be padded.
Obstacle Blocklist::whyLiteralsDoNotFit(const Node& call) const {
  using Item = OperatorSchema::Kind::Item;
  const OperatorSchema* schema = rewriter_.backend().schema(call.op());
  if (schema == nullptr) return {Reason::UnknownOperator};
  for (const OperatorSchema::Parameter& parameter : schema->parameters) {
    const Item item = parameter.kind.item;
    // The kernel of a norm adds its `eps` in float32.
    if ((item != Item::Scalar && item != Item::Tensor && item != Item::Float) ||
        parameter.name == "eps")
      continue;
    const ArgumentView passed = schema->passed(call, parameter.name);
    const double size = std::abs(passed.number().value_or(0));
    if (size == 0 || !std::isfinite(size)) continue;
    const auto given = [&] { return "it is given " + toString(*passed.literal()); };
    if (size > std::min(request_.threshold, normal_.most)) return {Reason::Large, given()};
    if (size < normal_.least) return {Reason::Delicate, given()};
  }
  return {};
}

Obstacle Blocklist::whyTooLarge(const Node& call) const {
  if (ranges_ == nullptr) return {};
  if (!ranges_->hasRun(call)) return {Reason::Untraced};
  double largest = 0;
  call.forEachOperand([&](const Value& operand) {
    if (isFloat32(operand)) largest = std::max(largest, ranges_->ofMemory(operand));
  });
  for (const auto& result : call.results()) {
    if (isFloat32(*result)) largest = std::max(largest, ranges_->ofResult(*result));
  }
  if (largest <= std::min(request_.threshold, normal_.most)) return {};
  return {Reason::Large, fmt::format("it reaches {:.3g}", largest)};
}

/// A back end finds a quantized layer by the `dequantize` before it, so no cast may come between.
void Blocklist::protectQuantizedLayers() {
  std::unordered_set<Analysis::AliasSet> dequantized;
  forEachNode(rewriter_.program().graph(), [&](const Node& call) {
    if (isDequantize(call) && call.result() != nullptr)
      dequantized.insert(analysis_.aliasSetOf(*call.result()));
    call.forEachOperand([&](const Value& operand) {
      if (dequantized.contains(analysis_.aliasSetOf(operand)))
        keepWide(call, {Reason::Unsupported, "it is quantized already"});
    });
  });
}

void Blocklist::judgeWeights() {
  const Program& program = rewriter_.program();
  const auto& inputs = program.graph().inputs();
  std::set<std::tuple<const Storage*, int64_t, Dims, Dims>> seen;
  for (size_t done = 0; const auto& input : inputs) {
    rewriter_.listener().progress("mixed-precision", done++, inputs.size());
    if (!input->isStored() || !isFloat32(*input) || of(*input)) continue;
    const Tensor& tensor = program.storedFor(*input).tensor;
    const auto& [sizes, strides, offset] = tensor.geometry;
    if (!seen.emplace(tensor.storage.get(), offset, sizes, strides).second) continue;
    const Magnitude magnitude = magnitudeOf(tensor, rewriter_.backend());
    // A buffer or a constant may well be a mask of -inf.
    if (!magnitude.isFinite && input->is(InputKind::Parameter))
      throw nonFiniteWeight(input->spec()->fqn);
    const std::string detail = fmt::format("its largest number is {:.3g}", magnitude.largest);
    if (magnitude.largest > normal_.most) keepWide(*input, {Reason::Large, detail});
    if (magnitude.largest > 0 && magnitude.largest < normal_.least)
      keepWide(*input, {Reason::OutOfRange, detail});
  }
  rewriter_.listener().progress("mixed-precision", inputs.size(), inputs.size());
}

}  // namespace pt2opt::precision
