#include "precision/integer/plan_writer.h"

#include <algorithm>
#include <set>

#include "ir/ops/subclass.h"
#include "ir/symbolic/algebra.h"
#include "ir/tensor/relayout.h"
#include "precision/integer/integer_calls.h"
#include "target/linear_claims.h"

namespace pt2opt::precision {
namespace {

/// `quantize_per_tensor` to int8, or `dequantize_per_tensor` to float32.
Value& converted(const Builder& b, Value& value, DType dtype, const Affine& affine) {
  TensorType type = *value.tensorType();
  const std::optional<Geometry> geometry = type.exampleGeometry();
  const bool keepsStrides = geometry && geometry->isDense();
  if (!keepsStrides) type.strides = rowMajorStrides(type.sizes);
  type.dtype = dtype;
  type.offset = {0};
  type.requiresGrad = false;
  return (keepsStrides ? b.withType(type) : b.withFallback(type))
      .call(dtype == DType::Int8 ? "quantized_decomposed.quantize_per_tensor"
                                 : "quantized_decomposed.dequantize_per_tensor",
            {value, affine.scale, affine.zeroPoint, INT8_MIN, INT8_MAX, DType::Int8});
}

class PlanWriter {
 public:
  PlanWriter(const IntegerPlan& plan, const Quantization& quantization, Rewriter& rewriter,
             const CopyMap& map)
      : plan_(plan), quantization_(quantization), rewriter_(rewriter), map_(map) {
    forEachGraph(rewriter.program().graph(), [&](Graph& graph) {
      const Node* previous = nullptr;
      for (const Node& call : graph.nodes()) {
        if (previous != nullptr) next_[*previous] = &call;
        places_[call] = ++count_;
        previous = &call;
      }
      if (previous != nullptr) next_[*previous] = &graph.exit();
      places_[graph.exit()] = ++count_;
    });
  }

  std::vector<Node*> run() {
    std::vector<Node*> ports;
    for (const IntegerPlan::Activation& activation : plan_.activations) {
      Node& quantize = write(activation);
      if (activation.isPort) ports.push_back(&quantize);
    }
    for (size_t i = 0; i < plan_.layers.size(); ++i) {
      if (plan_.layers[i] != Arithmetic::Float) write(quantization_.layers()[i], plan_.layers[i]);
    }
    return ports;
  }

 private:
  /// Each reader gets a dequantize of its own. XNNPACK decides for each whether it is a real
  /// conversion, and changes its layout for all who read it.
  ///
  /// The new calls lie beside the call in int8, and in its module. Within a decomposed float layer
  /// they would keep XNNPACK from recognising it.
  Node& write(const IntegerPlan::Activation& activation) {
    Value& value = *map_.values.get(*activation.value);
    Node* maker = value.producer();
    std::map<size_t, Node*> readers;
    std::set<const Node*> int8Readers;
    for (const Node* reader : activation.int8Readers) {
      readers[places_.get(*reader)] = map_.nodes.get(*reader);
      int8Readers.insert(map_.nodes.get(*reader));
    }
    for (const Use& use : value.uses()) {
      if (activation.isOnlyInt8 || (activation.isPort && isExit(*use.user())))
        readers[places_.get(*use.user())] = use.user();
    }
    const bool followsMaker = activation.isOnlyInt8 && maker != nullptr;
    const auto convertedNear = [&](const Node& reader, Value& from, DType dtype,
                                   bool isForInt8) -> Value& {
      const Builder b(rewriter_, followsMaker && !isForInt8 ? *next_.get(*maker) : reader);
      Value& result = converted(b, from, dtype, activation.affine);
      Metadata& metadata = rewriter_.edits().metadata(*result.producer());
      if (followsMaker && !isForInt8) metadata = maker->metadata();
      if (!followsMaker && !int8Readers.contains(&reader)) withdrawClaim(metadata);
      return result;
    };
    const Node& first = readers.empty() ? value.graph().exit() : *readers.begin()->second;
    Value& integers = convertedNear(first, value, DType::Int8, false);
    for (const auto& [place, reader] : readers) {
      Value& floats =
          convertedNear(*reader, integers, DType::Float32, int8Readers.contains(reader));
      affines_[floats] = &activation.affine;
      rewriter_.edits().rewire(*reader, value, Argument::of(floats));
    }
    return *integers.producer();
  }

  void write(const IntegerLayer& layer, Arithmetic arithmetic) {
    WeightUse use = layer.use;
    use.layer = Layer::of(*map_.nodes.get(use.call())).value();
    use.stored = map_.values.get(*use.stored);
    if (use.views)
      use.views = {map_.nodes.get(*use.views->before), map_.nodes.get(*use.views->after)};
    const bool isStatic = arithmetic == Arithmetic::Static;
    const Sources sources = isStatic ? layer.sources : rewriter_.sourcesOf(*use.stored);
    Value& result =
        isStatic ? staticLayer(layer, use) : calls_.resultOf(use, dynamicWeight(layer, use));
    const Reason reason =
        rewriter_.replace(use.last(), {&result}, {.action = "removed", .ownsMemory = true});
    if (reason != Reason::None) return rewriter_.report().kept(use.call(), reason);
    const std::string_view how = isStatic ? "static, "
                                 : quantization_.scheme().isStatic && !use.isLookup()
                                     ? "per token, "
                                     : "";
    rewriter_.edits().discard(use.call(), "quantized", sources,
                              std::string(how) + quantization_.weights()[layer.weight].summary);
  }

  /// Layers that share a weight get stored inputs of their own, on the same bytes. XNNPACK lays
  /// each out, and rounds each bias, for the first layer that reads it.
  Value& staticLayer(const IntegerLayer& layer, const WeightUse& use) {
    const RoundedWeight& weight = quantization_.weights()[layer.weight];
    const bool isTransposed = use.isConvolution() && use.layer.outputAxis() == 1;
    Tensor integers = weight.rounded.integers;
    if (isTransposed) {
      std::swap(integers.geometry.sizes[0], integers.geometry.sizes[1]);
      std::swap(integers.geometry.strides[0], integers.geometry.strides[1]);
      integers = withStrides(integers, Geometry::contiguous(integers.geometry.sizes).strides);
    }
    Tensor scales = weight.rounded.scales;
    scales.geometry = Geometry::contiguous({use.rows()});
    Value& stored = store(use, "integers", integers);
    TensorType type = *stored.tensorType();
    type.dtype = DType::Float32;
    const Builder b(rewriter_, use.last());
    Value& floats = b.withType(type).call(
        "quantized_decomposed.dequantize_per_channel",
        {stored, store(use, "scales", scales),
         store(use, "zero_points", Tensor::blank(DType::Int64, scales.geometry)),
         isTransposed ? 1 : 0, weight.grid.least(), weight.grid.most(), DType::Int8});
    const std::optional<Tensor>& addend = plan_.correctsBiases ? layer.correctedBias : layer.bias;
    Value* bias = addend ? &store(use, "bias", addend->isolated(), layer.sources) : nullptr;

    // The view in front of a decomposed layer may serve others too, and so may its dequantize.
    Value* input = &use.input();
    if (const Affine* affine = affines_.get(*input); affine != nullptr && use.views)
      input = &converted(b, *input->producer()->self(), DType::Float32, *affine);
    CallSpec call = use.isConvolution()
                        ? use.layer.with(*input, floats, bias)
                        : CallSpec{"aten.linear", {Argument::of(*input), Argument::of(floats)}};
    if (!use.isConvolution() && bias != nullptr) call.arguments.push_back(Argument::of(*bias));
    call.fallback = {use.last().result()->type()};
    call.derivesTypes = false;
    return *b.create(std::move(call)).result();
  }

  const IntegerWeight& dynamicWeight(const IntegerLayer& layer, const WeightUse& use) {
    const auto [entry, isNew] = dynamicWeights_.try_emplace(layer.weight);
    if (!isNew) return entry->second;
    const RoundedWeight& weight = quantization_.weights()[layer.weight];
    const IntegerFormat& format = quantization_.scheme().target.integers;
    Tensor scales = weight.rounded.scales;
    if (!format.hasGroups) scales.geometry = Geometry::contiguous({use.rows()});
    scales = rewriter_.backend().cast({scales}, format.scales).asTensor();
    scales.storage = rewriter_.spill().keep(scales.storage);
    IntegerWeight& stored =
        entry->second = {weight.grid, &store(use, "integers", weight.rounded.integers),
                         &store(use, "scales", scales)};
    const auto multiplies = [&](size_t index) {
      return !quantization_.layers()[index].use.isLookup();
    };
    if (format.hasZeroPoints && std::ranges::any_of(weight.layers, multiplies))
      stored.zeroPoints = &store(use, "zero_points", Tensor::blank(DType::Int8, scales.geometry));
    return stored;
  }

  /// Stores `tensor` in the module of the weight. It is never a parameter, as it cannot be trained.
  Value& store(const WeightUse& use, std::string_view suffix, Tensor tensor,
               const Sources& sources = {}) {
    const InputSpec& original = *use.stored->spec();
    const InputSpec like{
        .kind = original.kind <= InputKind::Buffer ? InputKind::Buffer : InputKind::Constant,
        .persistent = original.persistent};
    tensor.device = use.stored->tensorType()->device;
    return rewriter_.storeAs(like, innerName(rewriter_.program(), original.fqn, suffix),
                             std::move(tensor),
                             sources ? sources : rewriter_.sourcesOf(*use.stored));
  }

  const IntegerPlan& plan_;
  const Quantization& quantization_;
  Rewriter& rewriter_;
  const CopyMap& map_;
  IntegerCalls calls_{rewriter_, quantization_.scheme().target.integers};
  /// For each call that was there before, the one after it, and a number that grows along a graph.
  IdMap<Node, const Node*> next_;
  IdMap<Node, size_t> places_;
  size_t count_ = 0;
  /// For the result of each new dequantize.
  IdMap<Value, const Affine*> affines_;
  std::map<size_t, IntegerWeight> dynamicWeights_;
};

}  // namespace

std::vector<Node*> writePlan(const IntegerPlan& plan, const Quantization& quantization,
                             Rewriter& rewriter, const CopyMap& map) {
  return PlanWriter(plan, quantization, rewriter, map).run();
}

}  // namespace pt2opt::precision
