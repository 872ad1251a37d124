#include "ir/ops/layer.h"

#include <algorithm>
#include <array>
#include <span>

#include "ir/ops/moves.h"
#include "support/error.h"
#include "support/text.h"

namespace pt2opt {

/// The names that an operator has for the parts of a layer.
struct LayerSpelling {
  /// The ranks of the weights that it takes. A plain product has its weight as [in, out].
  enum class Product : uint8_t { No, Matrices, Batches, Any };

  std::string_view op;
  Layer::Kind kind;
  std::string_view input = "input";
  std::string_view weight = "weight";
  std::string_view bias = "bias";
  Product product = Product::No;
};

namespace {

using Product = LayerSpelling::Product;

constexpr auto kSpellings = std::to_array<LayerSpelling>({
    {"linear", Layer::Kind::Linear},
    {"addmm", Layer::Kind::Linear, "mat1", "mat2", "self", Product::Matrices},
    {"mm", Layer::Kind::Linear, "self", "mat2", "", Product::Matrices},
    {"bmm", Layer::Kind::Linear, "self", "mat2", "", Product::Batches},
    {"matmul", Layer::Kind::Linear, "self", "other", "", Product::Any},
    {"convolution", Layer::Kind::Convolution},
    {"conv1d", Layer::Kind::Convolution},
    {"conv2d", Layer::Kind::Convolution},
    {"conv3d", Layer::Kind::Convolution},
    {"conv_transpose1d", Layer::Kind::Convolution},
    {"conv_transpose2d", Layer::Kind::Convolution},
    {"conv_transpose3d", Layer::Kind::Convolution},
    {"embedding", Layer::Kind::Embedding, "indices", "weight", ""},
});

constexpr std::string_view kPatterns = R"(
pattern y = product(x)
  y = aten.linear|aten.mm(x, ...)

pattern y = product(x)
  y = aten.addmm(_, x, _)

pattern y = product(x)
  y = aten.matmul(x, w)
  where rank(w) == 2

pattern y = convolution()
  y = aten.conv1d|aten.conv2d|aten.conv3d|aten.convolution(...)

pattern y = convolution()
  y = aten.conv1d.padding|aten.conv2d.padding|aten.conv3d.padding(...)

pattern y = convolution()
  y = aten.conv_transpose1d|aten.conv_transpose2d|aten.conv_transpose3d(...)
)";

const LayerSpelling* spellingOf(const Node& call) {
  const auto* found = std::ranges::find(kSpellings, atenName(call), &LayerSpelling::op);
  return found != kSpellings.end() ? found : nullptr;
}

std::span<const SymInt> sizesOf(const Value* value) {
  return value != nullptr ? value->sizes() : std::span<const SymInt>();
}

const Value* withoutBatch(const Value* weight) {
  while (sizesOf(weight).size() > 2 && weight->producer() != nullptr &&
         has(*weight->producer(), Trait::FitsBatch)) {
    const Value* source = weight->producer()->self();
    if (sizesOf(source).size() < 2 ||
        !std::ranges::equal(sizesOf(source).last(2), sizesOf(weight).last(2)))
      break;
    weight = source;
  }
  return weight;
}

}  // namespace

std::optional<Layer> Layer::of(const Node& call) {
  const LayerSpelling* spelling = spellingOf(call);
  if (spelling == nullptr || call.result() == nullptr) return std::nullopt;
  return Layer(*call.result()->producer(), *spelling);
}

Layer::Kind Layer::kind() const { return spelling_->kind; }
bool Layer::isPlainProduct() const { return spelling_->product != Product::No; }
bool Layer::takesBatchedWeight() const { return spelling_->product == Product::Batches; }
bool Layer::takesBias() const { return !biasName().empty(); }

bool Layer::isScaled() const {
  return std::ranges::any_of(std::array{"alpha", "beta"}, [&](std::string_view factor) {
    return call_->argument(factor) != nullptr && call_->passed(factor).number() != 1.0;
  });
}

std::string_view Layer::weightName() const { return spelling_->weight; }
std::string_view Layer::biasName() const { return spelling_->bias; }
Value* Layer::input() const { return call_->passed(spelling_->input).value(); }
Value* Layer::weight() const { return call_->passed(weightName()).value(); }
Value* Layer::bias() const { return takesBias() ? call_->passed(biasName()).value() : nullptr; }

const Value* Layer::matrix() const {
  const Value* matrix = takesBatchedWeight() ? withoutBatch(weight()) : weight();
  const std::span sizes = sizesOf(matrix);
  if (kind() == Kind::Convolution || sizes.size() < 2) return nullptr;
  // A batch of one matrix must not add a dimension to the result.
  const bool isBatchOfOne =
      spelling_->product >= Product::Batches && sizes.size() <= sizesOf(input()).size() &&
      std::all_of(sizes.begin(), sizes.end() - 2, [](const SymInt& size) { return size.is(1); });
  return sizes.size() == 2 || isBatchOfOne ? matrix : nullptr;
}

size_t Layer::outputAxis() const {
  return isPlainProduct() || isTransposedConvolution(*call_) ? 1 : 0;
}

int64_t Layer::groups() const {
  if (call_->argument("groups") == nullptr) return 1;
  const double groups = call_->passed("groups").number().value_or(0);
  return groups >= 1 && groups <= INT32_MAX ? static_cast<int64_t>(groups) : 0;
}

size_t Layer::dimensionsAfterChannels() const {
  return kind() == Kind::Convolution ? sizesOf(weight()).size() - 2 : 0;
}

std::vector<Layer::Slide> Layer::slides() const {
  const std::span sizes = sizesOf(weight());
  if (kind() != Kind::Convolution || isTransposedConvolution(*call_) || sizes.size() < 3) return {};
  std::vector<Slide> slides;
  for (size_t dim = 0; dim + 2 < sizes.size(); ++dim) {
    // One number may stand for all dimensions. What is no literal becomes -1.
    const auto given = [&](std::string_view name, int64_t usual) -> int64_t {
      const ArgumentView argument = call_->passed(name);
      if (argument.isNone() || argument.as<std::string>() != nullptr) return usual;
      const auto* alone = argument.as<int64_t>();
      const Dims numbers = alone != nullptr ? Dims{*alone} : argument.integers().value_or(Dims());
      return numbers.empty() ? -1 : numbers[std::min(dim, numbers.size() - 1)];
    };
    const SymInt& taps = sizes[dim + 2];
    const int64_t padding = given("padding", 0);
    Slide slide{taps.expr ? -1 : taps.value, given("stride", 1), given("dilation", 1), padding,
                padding};
    const auto [least, most] =
        std::ranges::minmax({slide.taps - 1, slide.stride - 1, slide.dilation - 1, padding});
    if (least < 0 || most > UINT16_MAX) return {};
    if (call_->passed("padding").is(std::string("same"))) {
      slide.before = (slide.span() - 1) / 2;
      slide.after = slide.span() - 1 - slide.before;
    }
    slides.push_back(slide);
  }
  return slides;
}

std::optional<Layer::BatchViews> Layer::batchViews() const {
  Node* before = input() != nullptr ? input()->producer() : nullptr;
  Node* after = result().soleUser();
  if (!isMatrixProduct(*call_) || before == nullptr || after == nullptr ||
      !has(*before, Trait::Regroups) || !has(*after, Trait::Regroups) ||
      sizesOf(bias()).size() > 1 || sizesOf(weight()).empty())
    return std::nullopt;
  const std::span from = sizesOf(before->self());
  const std::span to = sizesOf(after->result());
  const bool agree = from.size() >= 2 && from.size() == to.size() &&
                     from.back() == sizesOf(weight()).front() &&
                     std::ranges::equal(from.first(from.size() - 1), to.first(to.size() - 1));
  return agree ? std::optional(BatchViews{before, after}) : std::nullopt;
}

Node* Layer::activation() const {
  const std::optional<BatchViews> views = batchViews();
  Node* next = (views ? *views->after->result() : result()).soleUser();
  return next != nullptr && has(*next, Trait::Activation) ? next : nullptr;
}

CallSpec Layer::with(Value& input, Value& weight, Value* bias) const {
  CallSpec spec{.op = call_->op(), .fallback = {result().type()}};
  if (bias != nullptr && !takesBias()) {
    spec.op = "aten.addmm";
    spec.arguments = {Argument::of(*bias), Argument::of(input), Argument::of(weight)};
    return spec;
  }
  if (bias == nullptr && isPlainProduct() && takesBias()) {
    if (isScaled()) throw internalError("a product that is scaled cannot do without its bias");
    spec.op = "aten.mm";
    spec.arguments = {Argument::of(input), Argument::of(weight)};
    return spec;
  }
  const Argument addend = bias != nullptr ? Argument::of(*bias) : Argument();
  for (const NamedArgument& named : call_->arguments()) {
    Argument argument = named.name == spelling_->input ? Argument::of(input)
                        : named.name == weightName()   ? Argument::of(weight)
                        : named.name == biasName()     ? addend
                                                       : named.argument;
    if (named.passed == NamedArgument::Passed::Positionally) {
      spec.arguments.push_back(std::move(argument));
    } else {
      spec.keywords.emplace_back(named.name, std::move(argument));
    }
  }
  if (bias != nullptr && call_->argument(biasName()) == nullptr)
    spec.keywords.emplace_back(biasName(), addend);
  return spec;
}

bool isConvolution(const Node& call) {
  const LayerSpelling* spelling = spellingOf(call);
  return spelling != nullptr && spelling->kind == Layer::Kind::Convolution;
}

bool isTransposedConvolution(const Node& call) {
  return contains(call.family(), "transpose") || call.passed("transposed").is(true);
}

bool isLinear(const Node& call) {
  const LayerSpelling* spelling = spellingOf(call);
  return spelling != nullptr && spelling->kind == Layer::Kind::Linear &&
         spelling->product != Product::Batches;
}

bool isMatrixProduct(const Node& call) {
  const LayerSpelling* spelling = spellingOf(call);
  return spelling != nullptr && spelling->product == Product::Matrices;
}

bool transposesWeight(const Node& call) {
  const auto leadsToProduct = [](const Use& use) {
    return use.user() != nullptr &&
           (isMatrixProduct(*use.user()) || viewName(*use.user()) == "expand");
  };
  return permutationOf(call) == Dims{1, 0} &&
         std::ranges::any_of(call.result()->uses(), leadsToProduct);
}

bool isViewBesideProduct(const Node& call) {
  const auto isProduct = [](const Node* other) {
    return other != nullptr && isMatrixProduct(*other);
  };
  return viewName(call) == "view" && call.self() != nullptr &&
         (isProduct(call.self()->producer()) ||
          std::ranges::any_of(call.result()->uses(), isProduct, &Use::user));
}

bool isAddend(const Node& product, std::string_view name) {
  return isBias(product, name) || name == "attn_mask" ||
         (name == "self" && nameOutOfPlace(product) == "baddbmm");
}

bool isBias(const Node& product, std::string_view name) {
  return name == "bias" || (name == "self" && nameOutOfPlace(product) == "addmm");
}

std::string_view layerPatterns() { return kPatterns; }

}  // namespace pt2opt
