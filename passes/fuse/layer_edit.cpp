#include "passes/fuse/layer_edit.h"

#include "analysis/ownership.h"
#include "ir/merged_calls.h"
#include "pass/builder.h"
#include "run/numbers.h"
#include "target/lowering.h"

namespace pt2opt::passes {

std::optional<Layer> editableLayer(const Value& result, Rewriter& rewriter) {
  const Node* call = result.producer();
  const std::optional<Layer> layer = call != nullptr ? Layer::of(*call) : std::nullopt;
  const bool isEditable = layer && (isLinear(*call) || isConvolution(*call)) &&
                          !layer->isScaled() && layer->groups() > 0 &&
                          call->quantization() == nullptr && result.tensorType() != nullptr &&
                          rewriter.analysis().whyUntouchable(*call) == Reason::None;
  return isEditable ? layer : std::nullopt;
}

void readLayerPatterns(match::RuleSet& rules) {
  rules.readBuiltIn("common.rules");
  rules.read(layerPatterns(), "the spellings of a layer");
  rules.readBuiltIn("layers.rules");
}

Sharers countSharers(const Program& program) {
  Sharers sharers;
  for (const auto& [fqn, stored] : program.state) ++sharers[stored.tensor.storage.get()];
  return sharers;
}

std::optional<Tensor> LayerEdit::read(const Value* value) {
  if (value == nullptr) return std::nullopt;
  const Reason reason = constants_.whyNotConstant(*value);
  std::optional<Tensor> tensor =
      reason == Reason::None ? constants_.tensorOf(*value) : std::nullopt;
  if (!tensor) {
    obstacle_ = reason != Reason::None ? reason : Reason::Failed;
    return std::nullopt;
  }
  // New weights get the layout of the old, which so far only a view has.
  if (value->producer() != nullptr && staysChannelsLast(tensor->geometry)) {
    obstacle_ = Reason::Lowering;
    return std::nullopt;
  }
  const std::vector<const Value*> inputs = constants_.inputsOf(*value);
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  // Core ATen hands a weight to its product through a transpose.
  const Value* base = value;
  while (base->hasOneUse() && base->producer() != nullptr && base->producer()->self() != nullptr)
    base = base->producer()->self();
  if (base->isStored() && base->hasOneUse()) {
    const StoragePtr& storage = rewriter_.program().storedFor(*base).tensor.storage;
    const auto sharers = sharers_.find(storage.get());
    if (sharers == sharers_.end() || sharers->second == 1) freed_ += storage->size();
  }
  return tensor;
}

Sources LayerEdit::sources() const {
  std::vector<Sources> each;
  for (const Value* input : inputs_) each.push_back(rewriter_.sourcesOf(*input));
  return unite(each);
}

Datum LayerEdit::inFloat64(const Tensor& tensor) const {
  return backend_.cast({tensor}, DType::Float64);
}

Datum LayerEdit::scaled(const Tensor& weight, const Datum& scale) const {
  const Dims& sizes = weight.geometry.sizes;
  Dims shape(sizes.size(), 1);
  shape[0] = -1;
  Datum factors = scale;
  if (layer_.outputAxis() == 1) {
    shape[0] = sizes[0];
    shape[1] = sizes[1];
    factors = backend_.apply("aten.reshape", {scale, Dims{layer_.groups(), 1, sizes[1]}});
    factors = backend_.apply(
        "aten.expand", {factors, Dims{layer_.groups(), sizes[0] / layer_.groups(), sizes[1]}});
  }
  return backend_.apply("aten.mul.Tensor",
                        {inFloat64(weight), backend_.apply("aten.reshape", {factors, shape})});
}

Tensor LayerEdit::shapedLike(const Tensor& weight, const Datum& values) const {
  const Datum empty = backend_.apply(
      "aten.empty_strided", {weight.geometry.sizes, weight.geometry.strides, weight.dtype});
  return backend_.apply("aten.copy_", {empty, values}).asTensor();
}

Tensor LayerEdit::asBias(DType dtype, const Datum& values) const {
  return shapedLike({dtype, Geometry::contiguous(values.asTensor().geometry.sizes)}, values);
}

bool LayerEdit::isFaithful(const Tensor& stored, const Datum& values) const {
  const Statistics seen = Statistics::of(backend_, stored);
  if (seen.nanCount > 0 || seen.infCount > 0) return false;
  // Underflow matters only in float16, where a small layer scale can round weights to 0.
  const Dims& sizes = stored.geometry.sizes;
  if (stored.dtype != DType::Float16 || sizes.size() < 2 || seen.finiteCount == 0) return true;
  const int64_t channels = static_cast<int64_t>(layer_.outputAxis());
  const auto sumsOf = [&](const Datum& all) {
    const Datum rows = backend_.apply(
        "aten.reshape",
        {backend_.apply("aten.transpose.int", {all, 0, channels}), Dims{sizes[channels], -1}});
    return backend_.apply("aten.sum.dim_IntList", {backend_.apply("aten.abs", {rows}), Dims{1}});
  };
  const Datum shares = backend_.apply(
      "aten.div.Tensor",
      {sumsOf(backend_.apply("aten.sub.Tensor", {inFloat64(stored), values})), sumsOf(values)});
  constexpr double kMostLost = 0x1p-8;
  return Statistics::of(backend_, shares.asTensor()).max <= kMostLost;
}

Value& LayerEdit::store(const std::string& suffix, Tensor tensor) {
  tensor.device = layer_.call().result()->tensorType()->device;
  if (!sharers_.contains(tensor.storage.get()))
    tensor.storage = rewriter_.spill().keep(tensor.storage);
  const InputSpec constant{.kind = InputKind::Constant};
  return rewriter_.edits().reach(
      layer_.call().graph(), rewriter_.store(inputs_.empty() ? constant : *inputs_.front()->spec(),
                                             name_ + suffix, std::move(tensor), sources()));
}

Value& LayerEdit::setWeights(Value* weight, Value* bias) {
  Node& node = layer_.call();
  if (bias != nullptr && !layer_.takesBias()) {
    Value& withBias =
        Builder(rewriter_, node)
            .layer(layer_, *layer_.input(), weight != nullptr ? *weight : *layer_.weight(), bias);
    rewriter_.edits().forward(*node.result(), withBias);
    layer_ = Layer::of(*withBias.producer()).value();
    return withBias;
  }
  if (weight != nullptr)
    rewriter_.edits().setArgument(node, layer_.weightName(), Argument::of(*weight));
  if (bias != nullptr) rewriter_.edits().setArgument(node, layer_.biasName(), Argument::of(*bias));
  return *node.result();
}

Reason LayerEdit::absorb(Node& call, Value& result, std::string action, int64_t growth,
                         std::vector<const Node*> parts) {
  std::vector<Value*> values(call.results().size());
  values.front() = &result;
  const Reason reason = rewriter_.replace(call, values,
                                          {.action = std::move(action),
                                           .detail = "into " + name_,
                                           .sources = sources(),
                                           .growth = growth,
                                           .ownsMemory = true});
  if (reason != Reason::None) return reason;
  parts.insert(parts.begin(), &layer_.call());
  parts.push_back(&call);
  for (Node* link = result.producer();; link = link->self()->producer()) {
    noteMerged(rewriter_.edits().metadata(*link), parts);
    noteStandsFor(rewriter_.edits().metadata(*link), *call.results().front());
    if (link == &layer_.call()) break;
  }
  // The call is erased only when the pass ends. Until then it would count as a second reader of
  // the layer, and keep the next call of a chain from being absorbed too.
  rewriter_.edits().dropArguments(call);
  return Reason::None;
}

Reason whyNotAbsorbable(const Node& call, Value& result, const Layer& layer, int64_t growth,
                        Rewriter& rewriter) {
  for (const Value* link = &result;; link = link->producer()->self()) {
    if (!hasOneReader(*link)) return Reason::SharedArgument;
    if (link->producer() == &layer.call()) break;
  }
  if (!ownsMemory(result, rewriter.analysis())) return Reason::Layout;
  if (!ownsMemory(*call.result(), rewriter.analysis())) return Reason::Written;
  return rewriter.whyNotReplaceable(call, {&result}, {.growth = growth, .ownsMemory = true});
}

}  // namespace pt2opt::passes
