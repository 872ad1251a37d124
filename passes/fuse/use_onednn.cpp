// Before and after:
//
//   a = aten.linear(x, w, b)  =>  y = mkldnn._linear_pointwise(x, w, b, "gelu", [], "none")
//   y = aten.gelu(a)
//
// The weights stay as they are, since no file can hold one that oneDNN has packed.
//
// Two things that oneDNN could take in stay calls of their own. Its `relu`, `hardtanh` and
// `hardsigmoid` turn a NaN into a number. And its operators that add a tensor gain no measurable
// time, while PyTorch can no longer decompose a program that has them.

#include <algorithm>

#include "analysis/operators.h"
#include "eval/interpreter.h"
#include "ir/ops/moves.h"
#include "ir/symbolic/algebra.h"
#include "match/constants.h"
#include "measure/flops.h"
#include "pass/image_calls.h"
#include "passes/dialect.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

/// What oneDNN applies to a layer's result while that is still in registers.
struct PostOp {
  std::string name = "none";
  List scalars = {List::Of::Floats};
  std::string algorithm = {};
};

std::optional<PostOp> postOpFor(const Node& activation) {
  const std::string name(nameOutOfPlace(activation));
  if (isOneOf(name, {"sigmoid", "tanh", "hardswish"})) return PostOp{name};
  if (name == "silu") return PostOp{"swish"};
  if (name == "gelu") {
    const auto* approximate = activation.passed("approximate").as<std::string>();
    return PostOp{.name = name, .algorithm = approximate != nullptr ? *approximate : "none"};
  }
  const ArgumentView given = activation.passed("negative_slope");
  const double slope = given.isNone() ? 0.01 : given.number().value_or(0);
  // With a slope of 0 it is oneDNN's `relu`.
  if (name != "leaky_relu" || static_cast<float>(slope) == 0) return std::nullopt;
  return PostOp{name, {List::Of::Floats, {Argument{slope}}}};
}

/// The matrix that `value` is the transpose of; else null.
Value* transposeOf(const Value& value) {
  const Node* call = value.producer();
  return call != nullptr && permutationOf(*call) == Dims{1, 0} ? call->self() : nullptr;
}

class LayerConverter {
 public:
  explicit LayerConverter(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(Node& call) {
    const std::optional<Layer> layer = Layer::of(call);
    if (!layer || layer->kind() == Layer::Kind::Embedding || layer->input() == nullptr ||
        layer->weight() == nullptr || (layer->isPlainProduct() && !isStored(*layer->weight())))
      return;
    Obstacle obstacle = {analysis_.whyUntouchable(call)};
    if (!obstacle) obstacle = whyNotTaken(*layer);
    if (!obstacle)
      obstacle = isConvolution(call) ? whyNotConvolved(*layer) : whyNotMultiplied(*layer);
    if (!obstacle && !takeWithActivation(*layer))
      obstacle.reason = rewriter_.replace(call, {&writable(computed(*layer, {}), call)},
                                          {.action = "replaced", .ownsMemory = true});
    if (obstacle) rewriter_.report().kept(call, obstacle.reason, std::move(obstacle.detail));
  }

 private:
  /// Whether it is a weight or follows from weights, so that no caller decides its strides.
  bool isStored(const Value& value) {
    const Value* source = transposeOf(value);
    return analysis_.outermost(source != nullptr ? *source : value).isStored() ||
           constants_.whyNotConstant(value) == Reason::None;
  }

  Obstacle whyNotTaken(const Layer& layer) {
    bool isPlain = !optionsAround(layer.call()).autocast && !layer.call().quantization();
    layer.call().forEachOperand([&](const Value& operand) {
      const TensorType* type = operand.tensorType();
      isPlain = isPlain && type != nullptr && type->dtype == DType::Float32 &&
                type->device.type == "cpu" && type->layout == Layout::Strided &&
                analysis_.trustIn(operand) >= Trust::Rank;
    });
    if (!isPlain) return {Reason::Condition, "it is not in plain float32 on the CPU"};
    if (layer.isScaled()) return {Reason::Condition, "it scales its product or its bias"};
    for (const Value* operand : {layer.weight(), layer.bias()}) {
      if (operand == nullptr) continue;
      if (!isStored(*operand)) return {Reason::NotConstant};
      const std::optional<Geometry> geometry = operand->tensorType()->geometry();
      if (!geometry || !geometry->isDense())
        return {Reason::Condition, "its weight or its bias has gaps or repeats"};
    }
    const Value* bias = layer.bias();
    if (bias != nullptr && layer.weight()->rank() >= 2 &&
        !std::ranges::equal(bias->sizes(),
                            layer.weight()->sizes().subspan(layer.outputAxis(), 1)) &&
        !isTransposedConvolution(layer.call()))
      return {Reason::Condition, "its bias is not a number for each output"};
    // A call of oneDNN takes some 10 microseconds more to start.
    constexpr int64_t kLeastFlops = 1'000'000;
    // If the number of rows depends on data, there is likely to be one at least.
    const int64_t ofOneRow = 2 * layer.weight()->tensorType()->geometry()->numel();
    if (!example_.geometryOf(layer.result()) &&
        (isConvolution(layer.call()) || ofOneRow < kLeastFlops))
      return {Reason::Condition, "its size depends on data"};
    if (std::max(flopsOf(layer.call(), example_), ofOneRow) < kLeastFlops)
      return {Reason::Slower, "it has under a million FLOPs"};
    return {};
  }

  static Obstacle whyNotMultiplied(const Layer& layer) {
    if (layer.weight()->rank() != 2) return {Reason::Condition, "its weight is not one matrix"};
    // oneDNN computes 16 outputs at once.
    constexpr int64_t kLeastOutputs = 8;
    if (layer.weight()->sizes()[layer.outputAxis()].value < kLeastOutputs)
      return {Reason::Slower, "it has too few outputs"};
    return {};
  }

  Obstacle whyNotConvolved(const Layer& layer) const {
    const std::vector<Layer::Slide> slides = layer.slides();
    const auto isLopsided = [](const Layer::Slide& slide) { return slide.before != slide.after; };
    if (slides.size() != 2 || layer.result().rank() != 4 || layer.groups() == 0 ||
        std::ranges::any_of(slides, isLopsided))
      return {Reason::Condition, "it is not a plain 2-D convolution on a batch"};
    if (isProduct(layer)) return {};
    if (!isChannelsLast(layer.result()) && !rewriter_.program().origin.isTraining())
      return {Reason::Condition, "in Core ATen it has to be channels-last"};
    // oneDNN lays the weight out anew in each call. On few pixels PyTorch has a way without that.
    constexpr int64_t kLeastPixels = 32;
    const Geometry result = example_.geometryOf(layer.result()).value();
    if (result.numel() / result.sizes[1] < kLeastPixels)
      return {Reason::Slower, "it has too few pixels"};
    return {};
  }

  bool isChannelsLast(const Value& image) const {
    TensorType wanted = *image.tensorType();
    wanted.strides = denseStrides(wanted.sizes, {0, 2, 3, 1});
    return analysis_.deriver().agreeInStrides(*image.tensorType(), wanted);
  }

  /// Whether a convolution is a linear layer on pixels that lie in rows already. As such it needs
  /// no other layout of its weight.
  bool isProduct(const Layer& layer) const {
    return layer.groups() == 1 && std::ranges::all_of(layer.slides(), &Layer::Slide::isPointwise) &&
           isChannelsLast(layer.result());
  }

  /// `unflatten` may run the first call of a module in the place of the others, so none of them may
  /// take in what follows it.
  static bool isCalledAgain(const Layer& layer) {
    const auto multiplies = [](const Use& use) {
      return !readsOnlySizes(*use.user()) && !has(*use.user(), Trait::ChecksType);
    };
    const Value& weight = *layer.weight();
    return std::ranges::count_if(weight.uses(), multiplies) > 1 ||
           (transposeOf(weight) != nullptr &&
            std::ranges::count_if(transposeOf(weight)->uses(), multiplies) > 1);
  }

  /// With gradients on, autograd forbids a write to the view that oneDNN's linear layer returns, in
  /// the program or by the caller. `old` is the call whose result this is to replace.
  Value& writable(Value& result, const Node& old) {
    const AliasFacts& facts = analysis_.facts(*old.result());
    const Node& maker = *result.producer();
    const bool isSafe = result.rank() == 2 || maker.info().flops == FlopFormula::Convolution ||
                        atenName(maker) == "contiguous";
    if (isSafe || (!facts.isWritten && !facts.isReturned)) return result;
    return Builder(rewriter_, old).withType(result.type()).call("aten.detach", {result});
  }

  bool takeWithActivation(const Layer& layer) {
    Node* activation = layer.activation();
    const std::optional<PostOp> postOp =
        activation != nullptr ? postOpFor(*activation) : std::nullopt;
    if (!postOp || activation->quantization() || isCalledAgain(layer)) return false;
    const std::optional<Layer::BatchViews> views = layer.batchViews();
    const Argument* sizes = views ? views->after->argument("size") : nullptr;
    if (views && (sizes == nullptr || analysis_.whyUntouchable(*views->after) != Reason::None))
      return false;
    Value* result = &computed(layer, *postOp);
    if (views)
      result = &Builder(rewriter_, *views->after)
                    .withType(views->after->result()->type())
                    .view(*result, *sizes);
    if (rewriter_.replace(*activation, {&writable(*result, *activation)},
                          {.action = "fused", .ownsMemory = true}) != Reason::None)
      return false;
    rewriter_.edits().discard(layer.call(), "replaced");
    return true;
  }

  /// The new calls stand where the layer does, since its input may be overwritten after that.
  Value& computed(const Layer& layer, const PostOp& postOp) {
    const Builder b(rewriter_, layer.call());
    const Argument bias = layer.bias() != nullptr ? Argument::of(*layer.bias()) : Argument();
    const auto linear = [&](Value& input, Value& weight) -> Value& {
      std::vector<SymInt> sizes = input.tensorType()->sizes;
      sizes.back() = weight.sizes().front();
      return b.withType(rowMajorType(DType::Float32, sizes))
          .call("mkldnn._linear_pointwise",
                {input, weight, bias, postOp.name, Argument{postOp.scalars}, postOp.algorithm});
    };
    Value& weight = *layer.weight();
    if (!isConvolution(layer.call()))
      return linear(*layer.input(), layer.outputAxis() == 0 ? weight : transposed(b, weight));
    if (isProduct(layer)) {
      Value& matrix = b.view(weight, Dims{weight.sizes()[0].value, weight.sizes()[1].value});
      return withChannelsSecond(b, linear(withChannelsLast(b, *layer.input()), matrix));
    }
    const std::vector<Layer::Slide> slides = layer.slides();
    const auto each = [&](int64_t Layer::Slide::* number) {
      return Dims{slides[0].*number, slides[1].*number};
    };
    const Builder like = b.withType(layer.result().type());
    Value& image =
        like.call("mkldnn._convolution_pointwise",
                  {*layer.input(), weight, bias, each(&Layer::Slide::before),
                   each(&Layer::Slide::stride), each(&Layer::Slide::dilation), layer.groups(),
                   postOp.name, Argument{postOp.scalars}, postOp.algorithm});
    // A run keeps the layout, but PyTorch's tracing takes the result for channels-last in any case.
    return isChannelsLast(layer.result()) ? image : like.call("aten.contiguous", {image});
  }

  static Value& transposed(const Builder& b, Value& matrix) {
    return transposeOf(matrix) != nullptr ? *transposeOf(matrix) : b.permute(matrix, {1, 0});
  }

  Rewriter& rewriter_;
  Analysis& analysis_ = rewriter_.analysis();
  match::Constants constants_{rewriter_.program(), analysis_, rewriter_.backend()};
  Example example_{rewriter_.program()};
};

void runUseOnednn(Rewriter& rewriter, const Options& /*options*/) {
  refuseEdge(rewriter.program());
  if (!rewriter.target().isPyTorch)
    throw usageError("ExecuTorch has no oneDNN", "leave use-onednn out of this pipeline");
  LayerConverter converter(rewriter);
  forEachNode(rewriter.program().graph(), [&](Node& call) { converter.visit(call); });
  if (rewriter.changed())
    rewriter.report().note(
        "the result is for eager PyTorch: Python cannot save it again, and torch.compile needs "
        "TORCHINDUCTOR_FREEZING=1");
}

}  // namespace

Pass useOnednn() {
  return {
      "use-onednn",
      "Hand float32 linear layers and convolutions to oneDNN's own operators",
      "PyTorch multiplies matrices with MKL, which is slow on AMD's processors, and applies an "
      "activation function in a second pass. This calls `mkldnn._linear_pointwise` and "
      "`mkldnn._convolution_pointwise` instead, with a GELU, SiLU, sigmoid, tanh, hardswish or "
      "leaky ReLU that follows. The weights stay as they are. It goes by the sizes of the "
      "example and never by timing, and leaves a layer of under a million FLOPs. Run it last, "
      "since other passes do not take these operators for layers. [Speed](folding.md#use-onednn) "
      "has its limits.",
      {},
      runUseOnednn,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
