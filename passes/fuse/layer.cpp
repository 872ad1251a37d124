#include "passes/fuse/layer.h"

#include "analysis/lowering.h"
#include "analysis/ownership.h"
#include "ir/merged_calls.h"
#include "ir/named_arguments.h"
#include "ir/traits.h"
#include "run/numbers.h"

namespace pt2opt::passes {

std::optional<Layer> Layer::of(const Value& result, Rewriter& rewriter) {
  Node* node = result.producer();
  if (node == nullptr || node->quantization || result.tensorType() == nullptr ||
      rewriter.analysis().whyUntouchable(*node) != Reason::None) {
    return std::nullopt;
  }
  const auto literalOf = [&](std::string_view name) {
    return literalArgument(*node, *rewriter.backend().schema(node->op()), name).value_or(None());
  };
  const std::string_view name = atenName(*node);
  if (name == "addmm" && toReal(literalOf("alpha")) == 1.0 && toReal(literalOf("beta")) == 1.0)
    return Layer{.node = node, .weightName = "mat2", .biasName = "self", .isTransposed = true};
  if (name == "mm")
    return Layer{.node = node, .weightName = "mat2", .biasName = "", .isTransposed = true};
  if (name == "matmul")
    return Layer{.node = node, .weightName = "other", .biasName = "", .isTransposed = true};
  if (name == "linear") return Layer{node};
  if (!has(*node, Trait::Convolution)) return std::nullopt;
  const double groups = toReal(literalOf("groups")).value_or(0);
  if (groups < 1 || groups > INT32_MAX) return std::nullopt;
  return Layer{.node = node,
               .isTransposed = has(*node, Trait::TransposedConvolution) ||
                               literalOf("transposed") == Literal(true),
               .groups = static_cast<int64_t>(groups)};
}

Value* Layer::operand(std::string_view name) const { return passedValue(*node, name); }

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
  if (layer_.isTransposed) {
    shape[0] = sizes[0];
    shape[1] = sizes[1];
    factors =
        backend_.apply("aten.reshape.default", {scale, Datum::of({layer_.groups, 1, sizes[1]})});
    factors =
        backend_.apply("aten.expand.default",
                       {factors, Datum::of({layer_.groups, sizes[0] / layer_.groups, sizes[1]})});
  }
  return backend_.apply(
      "aten.mul.Tensor",
      {inFloat64(weight), backend_.apply("aten.reshape.default", {factors, Datum::of(shape)})});
}

Tensor LayerEdit::shapedLike(const Tensor& weight, const Datum& values) const {
  const Datum empty = backend_.apply(
      "aten.empty_strided.default",
      {Datum::of(weight.geometry.sizes), Datum::of(weight.geometry.strides), Datum{weight.dtype}});
  return backend_.apply("aten.copy_.default", {empty, values}).asTensor();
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
  const int64_t channels = layer_.isTransposed ? 1 : 0;
  const auto sumsOf = [&](const Datum& all) {
    const Datum rows = backend_.apply(
        "aten.reshape.default",
        {backend_.apply("aten.transpose.int", {all, Datum{int64_t{0}}, Datum{channels}}),
         Datum::of({sizes[channels], -1})});
    return backend_.apply("aten.sum.dim_IntList",
                          {backend_.apply("aten.abs.default", {rows}), Datum::of({1})});
  };
  const Datum shares = backend_.apply(
      "aten.div.Tensor",
      {sumsOf(backend_.apply("aten.sub.Tensor", {inFloat64(stored), values})), sumsOf(values)});
  constexpr double kMostLost = 0x1p-8;
  return Statistics::of(backend_, shares.asTensor()).max <= kMostLost;
}

Value& LayerEdit::store(const std::string& suffix, Tensor tensor) {
  tensor.device = layer_.node->result()->tensorType()->device;
  if (!sharers_.contains(tensor.storage.get()))
    tensor.storage = rewriter_.spill().keep(tensor.storage);
  const InputSpec constant{.kind = InputKind::Constant};
  return rewriter_.reach(layer_.node->graph(),
                         rewriter_.store(inputs_.empty() ? constant : *inputs_.front()->spec,
                                         name_ + suffix, std::move(tensor), sources()));
}

Value& LayerEdit::setWeights(Value* weight, Value* bias) {
  Node& node = *layer_.node;
  if (bias != nullptr && layer_.biasName.empty()) {
    Node& withBias = rewriter_.create(
        node, {.op = "aten.addmm",
               .arguments = {Argument::of(*bias), node.arguments().front().argument,
                             Argument::of(weight != nullptr ? *weight : *layer_.weight())},
               .fallback = {node.result()->type}});
    rewriter_.forward(*node.result(), *withBias.result());
    layer_.node = &withBias;
    return *withBias.result();
  }
  if (weight != nullptr) rewriter_.setArgument(node, layer_.weightName, Argument::of(*weight));
  if (bias != nullptr) rewriter_.setArgument(node, layer_.biasName, Argument::of(*bias));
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
  parts.insert(parts.begin(), layer_.node);
  parts.push_back(&call);
  for (Node* link = result.producer();; link = link->self()->producer()) {
    noteMerged(*link, parts);
    noteStandsFor(*link, *call.results().front());
    if (link == layer_.node) break;
  }
  // The call is erased only when the pass ends. Until then it would count as a second reader of
  // the layer, and keep the next call of a chain from being absorbed too.
  call.editArguments([](std::vector<NamedArgument>& arguments) { arguments.clear(); });
  return Reason::None;
}

Reason whyNotAbsorbable(const Node& call, Value& result, const Layer& layer, int64_t growth,
                        Rewriter& rewriter) {
  for (const Value* link = &result;; link = link->producer()->self()) {
    if (!hasOneReader(*link)) return Reason::SharedArgument;
    if (link->producer() == layer.node) break;
  }
  if (!ownsMemory(result, rewriter.analysis())) return Reason::Layout;
  if (!ownsMemory(*call.result(), rewriter.analysis())) return Reason::Written;
  return rewriter.whyNotReplaceable(call, {&result}, {.growth = growth, .ownsMemory = true});
}

}  // namespace pt2opt::passes
