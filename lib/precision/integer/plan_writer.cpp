#include "precision/integer/plan_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/ops/subclass.h"
#include "ir/tensor/relayout.h"
#include "precision/integer/bias.h"
#include "precision/integer/conversions.h"
#include "precision/integer/int_mm_calls.h"
#include "precision/integer/integer_calls.h"
#include "target/linear_claims.h"

namespace pt2opt::precision {
namespace {

class PlanWriter {
 public:
  PlanWriter(const IntegerPlan& plan, const Quantization& quantization, Rewriter& rewriter,
             const CopyMap& map)
      : plan_(plan), quantization_(quantization), rewriter_(rewriter), map_(map) {
    for (const IntegerPlan::Activation& activation : plan.activations)
      isQuantized_[*activation.value] = true;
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

  IdMap<Node, bool> run() {
    IdMap<Node, bool> isPort;
    for (const IntegerPlan::Activation& activation : plan_.activations) {
      if (activation.constant != nullptr) {
        writeConstant(activation);
      } else {
        isPort[write(activation)] = activation.isPort;
      }
    }
    for (size_t i = 0; i < plan_.layers.size(); ++i) {
      if (plan_.layers[i] != Arithmetic::Float) write(quantization_.layers()[i], plan_.layers[i]);
    }
    // A new call gets the metadata of its neighbour, so the marks come last.
    for (Node* call : inIntegers_) {
      if (!format().isMarked(*call))
        rewriter_.edits().metadata(*call).set("custom", format().withMark(*call));
    }
    return isPort;
  }

 private:
  const StaticFormat& format() const { return *quantization_.scheme().target.staticFormat; }

  void writeConstant(const IntegerPlan::Activation& activation) {
    Value& value = *map_.values.get(*activation.value);
    const QParams& qparams = activation.qparams;
    Value& integers =
        rewriter_.store({.kind = InputKind::Constant}, value.name() + "_integers",
                        quantized(*activation.constant->constant, qparams, rewriter_.backend()),
                        activation.constant->sources);
    for (const Node* original : activation.int8Readers) {
      Node& reader = *map_.nodes.get(*original);
      Value& floats = converted(Builder(rewriter_, reader), integers, DType::Float32, qparams);
      rewriter_.edits().rewire(reader, value, Argument::of(floats));
    }
  }

  /// It changes no result: the conversion after the function would round just so.
  void roundBefore(Node& function, const QParams& qparams) {
    Value& operand = *function.self();
    Value& floats = rounded(Builder(rewriter_, function), operand, qparams);
    qparams_[*floats.producer()->self()] = qparams;
    rewriter_.edits().rewire(function, operand, Argument::of(floats));
    inIntegers_.push_back(&function);
  }

  /// Each reader gets a dequantize of its own. XNNPACK decides for each whether it is a real
  /// conversion, and changes its layout for all who read it.
  ///
  /// The new calls lie beside the call in int8, and in its module. Within a decomposed float layer
  /// they would keep XNNPACK from recognising it.
  Node& write(const IntegerPlan::Activation& activation) {
    Value& value = *map_.values.get(*activation.value);
    Node* producer = value.producer();
    std::map<size_t, Node*> readers;
    std::set<const Node*> int8Readers;
    for (const Node* reader : activation.int8Readers) {
      readers[places_.get(*reader)] = map_.nodes.get(*reader);
      int8Readers.insert(map_.nodes.get(*reader));
      inIntegers_.push_back(map_.nodes.get(*reader));
    }
    if (activation.endsFusedCall && format().roundsBeforeActivation)
      roundBefore(*producer, activation.qparams);
    for (const Use& use : value.uses()) {
      if (activation.isOnlyInt8 || (activation.isPort && isExit(*use.user())))
        readers[places_.get(*use.user())] = use.user();
    }
    const bool followsProducer = activation.isOnlyInt8 && producer != nullptr;
    using Make = FunctionRef<Value&(const Builder&)>;
    const auto madeFor = [&](const Node& reader, bool isForInt8, Make make) -> Value& {
      const bool standsAtProducer = followsProducer && !isForInt8;
      Value& result = make(Builder(rewriter_, standsAtProducer ? *next_.get(*producer) : reader));
      Metadata& metadata = rewriter_.edits().metadata(*result.producer());
      if (standsAtProducer) metadata = producer->metadata();
      if (!followsProducer && !int8Readers.contains(&reader)) withdrawClaim(metadata);
      return result;
    };
    // XNNPACK keeps this clamp in floats, and no pass folds it.
    const auto separated = [&](const Node& reader, Value& floats) -> Value& {
      return madeFor(reader, false, [&](const Builder& b) -> Value& {
        return clampedTo(b, floats, activation.qparams);
      });
    };
    const auto convertedFor = [&](const Node& reader, bool isForInt8, Value& from,
                                  DType dtype) -> Value& {
      return madeFor(reader, isForInt8, [&](const Builder& b) -> Value& {
        return converted(b, from, dtype, activation.qparams);
      });
    };

    const Node& first = readers.empty() ? value.graph().exit() : *readers.begin()->second;
    const bool isMisread =
        !activation.isOnlyInt8 && producer != nullptr &&
        (activation.wouldPullProducerIntoInt8 || format().misreadsQuantize(*producer));
    Value* source = &value;
    if (isMisread) {
      source = &separated(first, value);
      // If the target drops the producer, one clamp would itself lie between the conversions.
      const std::optional<StaticFormat::Call> description = format().describe(*producer);
      if (description && !description->isWorthwhile) source = &separated(first, *source);
    }
    Value& integers = convertedFor(first, false, *source, activation.qparams.dtype);
    qparams_[integers] = activation.qparams;
    for (const auto& [place, reader] : readers) {
      const bool isInt8 = int8Readers.contains(reader);
      Value* floats = &convertedFor(*reader, isInt8, integers, DType::Float32);
      qparams_[*floats] = activation.qparams;
      const bool isResultQuantized =
          reader->result() != nullptr && isQuantized_.get(*reader->result());
      if (!isInt8 && format().misreadsDequantize(*reader, isResultQuantized))
        floats = &separated(*reader, *floats);
      rewriter_.edits().rewire(*reader, value, Argument::of(*floats));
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
    const Sources& sources = isStatic ? layer.sources : layer.weightSources;
    Value& result = isStatic ? staticLayer(layer, use)
                    : quantization_.scheme().usesIntMm()
                        ? intMmCalls_.resultOf(layer, use)
                        : calls_.resultOf(use, dynamicWeight(layer, use));
    const Reason reason =
        rewriter_.replace(use.last(), {&result}, {.action = "removed", .ownsMemory = true});
    if (reason != Reason::None) return rewriter_.report().kept(use.call(), reason);
    rewriter_.edits().discard(use.call(), "quantized", sources, describe(layer, arithmetic));
    for (const Node* check : use.typeChecks) {
      rewriter_.edits().discard(*map_.nodes.get(*check), "removed", nullptr,
                                "it checks the type of a quantized weight");
    }
  }

  std::string describe(const IntegerLayer& layer, Arithmetic arithmetic) const {
    const std::string& weight = quantization_.weights()[layer.weight].summary;
    if (!quantization_.scheme().isStatic || layer.use.isLookup()) return weight;
    if (arithmetic == Arithmetic::Static) return "static; " + weight;
    return fmt::format(
        "per token, as {}; {}",
        layer.whyNotStatic ? layer.whyNotStatic.text() : "static scales lose too much", weight);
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
    const Builder b(rewriter_, use.last());
    const auto dequantized = [&](Value& table, const std::string& prefix, const Tensor& steps,
                                 int64_t axis, int64_t most) -> Value& {
      TensorType type = *table.tensorType();
      const DType dtype = std::exchange(type.dtype, DType::Float32);
      return b.withType(type).call(
          "quantized_decomposed.dequantize_per_channel",
          {table, store(use, prefix + "scales", steps),
           store(use, prefix + "zero_points", Tensor::blank(DType::Int64, steps.geometry)), axis,
           -most, most, dtype});
    };
    Value& floats = dequantized(store(use, "integers", integers), "", scales, isTransposed ? 1 : 0,
                                weight.grid.most());

    // The view in front of a decomposed layer may serve others too, and so may its dequantize.
    Value* input = &use.input();
    std::optional<QParams> qparams = qparams_.get(*input);
    if (qparams && use.views)
      input = &converted(b, *input->producer()->self(), DType::Float32, *qparams);
    const std::optional<QParams> ofResult = qparamsOfResult(*use.last().result());
    const bool changesWidth = qparams && ofResult && qparams->dtype != ofResult->dtype;
    if (changesWidth && qparams->dtype == DType::Int8) {
      qparams = widened(*qparams);
      input = &rounded(b, *input, *qparams);
    }

    const std::optional<Tensor>& addend = plan_.correctsBiases ? layer.correctedBias : layer.bias;
    Value* bias = nullptr;
    // A probe may leave the input in floats, and then there is no scale for the bias.
    if (addend && format().hasIntegerBias && qparams) {
      const IntegerBias stored = roundBias(*addend, scales, qparams->scale, rewriter_.backend());
      bias = &dequantized(store(use, "bias", stored.integers, layer.sources), "bias_",
                          stored.scales, 0, INT32_MAX);
    } else if (addend) {
      bias = &store(use, "bias", addend->isolated(), layer.sources);
    }
    CallSpec call = use.isConvolution()
                        ? use.layer.with(*input, floats, bias)
                        : CallSpec{"aten.linear", {Argument::of(*input), Argument::of(floats)}};
    if (!use.isConvolution() && bias != nullptr) call.arguments.push_back(Argument::of(*bias));
    call.fallback = {use.last().result()->type()};
    call.derivesTypes = false;
    inIntegers_.push_back(&b.create(std::move(call)));
    Value& result = *inIntegers_.back()->result();
    if (changesWidth && ofResult->dtype == DType::Int8)
      return rounded(b, result, widened(*ofResult));
    if (!ofResult || ofResult->dtype != DType::Int16 ||
        use.last().result()->soleUser()->result()->hasOneUse())
      return result;
    // Before 1.6, ExecuTorch rescales the sums anew for each reader, and an Ethos-U55 cannot.
    Value& clamped = clampedTo(b, rounded(b, result, *ofResult), *ofResult);
    inIntegers_.push_back(clamped.producer());
    return clamped;
  }

  /// Nothing unless a quantize alone reads it.
  std::optional<QParams> qparamsOfResult(const Value& result) const {
    const Node* user = result.soleUser();
    return user != nullptr && user->result() != nullptr ? qparams_.get(*user->result())
                                                        : std::nullopt;
  }

  const IntegerWeight& dynamicWeight(const IntegerLayer& layer, const WeightUse& use) {
    const auto [entry, isNew] = dynamicWeights_.try_emplace(layer.weight);
    if (!isNew) return entry->second;
    const RoundedWeight& weight = quantization_.weights()[layer.weight];
    const IntegerFormat& format = quantization_.scheme().target.integers;
    Tensor scales = weight.rounded.scales;
    if (!format.hasGroups()) scales.geometry = Geometry::contiguous({use.rows()});
    scales = rewriter_.backend().cast({scales}, format.scales).asTensor();
    scales.storage = rewriter_.spill().keep(scales.storage);
    IntegerWeight& stored =
        entry->second = {weight.grid, &store(use, "integers", weight.rounded.integers),
                         &store(use, "scales", scales)};
    const auto multiplies = [&](size_t index) {
      return !quantization_.layers()[index].use.isLookup();
    };
    if (format.hasGroups() && std::ranges::any_of(weight.layers, multiplies))
      stored.zeroPoints = &store(use, "zero_points", Tensor::blank(DType::Int8, scales.geometry));
    const InputTransform& transform = *weight.transform;
    if (!transform.factors.empty()) {
      Value*& factors = factors_[&transform];
      if (factors == nullptr) factors = &store(use, "input_factors", vectorOf(transform.factors));
      stored.factors = factors;
    }
    if (transform.block > 1) {
      Value*& rotation = rotations_[transform.block];
      // ExecuTorch fails to lower a constant that two calls in one delegate read, but not a buffer.
      if (rotation == nullptr)
        rotation = &rewriter_.store({.kind = InputKind::Buffer, .persistent = true},
                                    transform.nameOfRotation(), transform.rotation(), {});
      stored.rotation = rotation;
    }
    return stored;
  }

  /// Stores `tensor` in the module of the weight.
  Value& store(const WeightUse& use, std::string_view suffix, Tensor tensor,
               const Sources& sources = {}) {
    tensor.device = use.stored->tensorType()->device;
    tensor.requiresGrad = false;
    return rewriter_.storeAs(
        use.specOfIntegers(), innerName(rewriter_.program(), use.stored->spec()->fqn, suffix),
        std::move(tensor), sources ? sources : rewriter_.sourcesOf(*use.stored));
  }

  const IntegerPlan& plan_;
  const Quantization& quantization_;
  Rewriter& rewriter_;
  const CopyMap& map_;
  IntegerCalls calls_{rewriter_, quantization_.scheme().target.integers};
  IntMmCalls intMmCalls_{rewriter_, quantization_, plan_};
  /// For each call that was there before, the one after it, and a number that grows along a graph.
  IdMap<Node, const Node*> next_;
  IdMap<Node, size_t> places_;
  size_t count_ = 0;
  IdMap<Value, bool> isQuantized_;
  /// For the result of each new conversion.
  IdMap<Value, std::optional<QParams>> qparams_;
  std::map<size_t, IntegerWeight> dynamicWeights_;
  std::map<const InputTransform*, Value*> factors_;
  std::map<int64_t, Value*> rotations_;
  std::vector<Node*> inIntegers_;
};

}  // namespace

IdMap<Node, bool> writePlan(const IntegerPlan& plan, const Quantization& quantization,
                            Rewriter& rewriter, const CopyMap& map) {
  return PlanWriter(plan, quantization, rewriter, map).run();
}

}  // namespace pt2opt::precision
