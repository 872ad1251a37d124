#include "assess/placement.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/straight_line.h"
#include "ir/symbolic/symbols.h"
#include "support/text.h"
#include "target/linear_claims.h"

namespace pt2opt {
namespace {

/// Whether the layer's result goes nowhere but to a quantize, perhaps through an activation.
bool endsInQuantize(const Layer& layer) {
  const std::optional<Layer::BatchViews> views = layer.batchViews();
  const Node* last = views ? views->after : &layer.call();
  if (const Node* activation = layer.activation();
      activation != nullptr && isOneOf(nameOutOfPlace(*activation), {"relu", "relu6", "hardtanh"}))
    last = activation;
  const Node* user = last->result() != nullptr ? last->result()->soleUser() : nullptr;
  return user != nullptr && has(*user, Trait::Quantizes);
}

/// The calls that quantize an input at scales of its own as it comes, if `dequantize` ends them.
std::vector<Node*> dynamicQuantizationBefore(const Node& dequantize) {
  Node* quantize = conversionBehind(dequantize.self(), Trait::Quantizes);
  Node* choice = quantize != nullptr
                     ? conversionBehind(quantize->passed("scale").value(), Trait::ChoosesQParams)
                     : nullptr;
  return choice != nullptr ? std::vector{quantize, choice} : std::vector<Node*>();
}

/// XNNPACK goes by the sizes of the two images, and PyTorch by the factor.
bool resizesByOddFactor(const Node& call) {
  const Argument* factors = call.argument("scale_factors");
  const List* list = factors != nullptr ? factors->as<List>() : nullptr;
  if (atenName(call) != "upsample_bilinear2d" || list == nullptr ||
      call.passed("align_corners").is(true) || list->items.size() != 2 || call.self() == nullptr ||
      call.self()->rank() != 4)
    return false;
  const auto isOdd = [&](size_t i) {
    const double size = static_cast<double>(call.self()->sizes()[2 + i].value) *
                        ArgumentView(&list->items[i]).number().value_or(1);
    return size != std::floor(size);
  };
  return isOdd(0) || isOdd(1);
}

}  // namespace

Node* conversionBehind(Value* value, Trait conversion) {
  constexpr int kMostViews = 3;
  for (int i = 0; i <= kMostViews && value != nullptr; ++i) {
    Node* call = originOf(*value).producer();
    if (call == nullptr || has(*call, conversion)) return call;
    if (!transposesWeight(*call) && !isViewBesideProduct(*call)) return nullptr;
    value = call->self();
  }
  return nullptr;
}

Placement::Placement(const Dataflow& dataflow, const Target& target)
    : dataflow_(dataflow), target_(target) {
  if (target.delegate.claimsLinearLayers) findWholeLinearLayers();
  if (target.needsIntegers()) {
    partitioning_ = partition(dataflow, *target.staticFormat);
    for (const Node* call : dataflow.calls())
      isInPattern_[*call] = partitioningOf(*call) == Partitioning::Taken;
  } else if (target.staticFormat != nullptr) {
    findIntegerLayers();
  }
  for (Node* call : dataflow.calls()) {
    const Fact& fact = facts_[*call] = lookUp(*call);
    const bool isRemoved = fact.kind == Fact::Kind::Runs && fact.path.empty();
    if (isRemoved && call->result() != nullptr && call->self() != nullptr)
      isStored_[*call->result()] = isStored(*call->self());
  }
  countPieces();
}

bool Placement::isStored(Value& value) const {
  return originOf(value).isStored() || isStored_.get(originOf(value));
}

void Placement::findWholeLinearLayers() {
  for (const LinearClaim& claim : findLinearClaims(dataflow_.program().graph())) {
    const Layer& layer = claim.product;
    if (layer.takesBatchedWeight() || !claim.isWhole() || layer.weight()->producer() == nullptr)
      continue;
    Value* weight = layer.weight()->producer()->self();
    if (weight == nullptr || !isStored(*weight)) continue;
    isStored_[*layer.weight()] = true;
    const bool isTaken = lookUp(layer.call()).usesDelegate();
    isStored_[*layer.weight()] = isTaken;
    for (const Node* call : claim.calls) isInPattern_[*call] = isTaken;
  }
}

void Placement::findIntegerLayers() {
  for (const Node* call : dataflow_.calls()) {
    const std::optional<Layer> layer = Layer::of(*call);
    if (!layer || layer->kind() == Layer::Kind::Embedding || layer->takesBatchedWeight()) continue;
    Node* weight = conversionBehind(layer->weight(), Trait::Dequantizes);
    Node* input = conversionBehind(layer->input(), Trait::Dequantizes);
    if (weight == nullptr || input == nullptr || weight->self() == nullptr ||
        !isStored(*weight->self()) || (layer->bias() != nullptr && !isStored(*layer->bias())) ||
        target_.staticFormat->whyNotTaken(*layer))
      continue;
    std::vector<Node*> calls = dynamicQuantizationBefore(*input);
    if (calls.empty() && !endsInQuantize(*layer)) continue;
    calls.insert(calls.end(), {weight, input, &layer->call(), layer->weight()->producer()});
    for (const Node* member : calls) {
      if (member != nullptr) isInPattern_[*member] = true;
    }
    isIntegerLayer_[*call] = true;
  }
}

Fact Placement::lookUp(Node& call) const {
  if (isInPattern_.get(call)) return {.kind = Fact::Kind::Runs, .path = "D"};
  if (partitioningOf(call) == Partitioning::Unknown) return {.path = "D", .causes = {"integers"}};
  // These become arithmetic on sizes, or nothing.
  if (isOneOf(atenName(call), {"sym_size", "sym_numel"})) return {Fact::Kind::Runs};
  std::vector<const Value*> stored;
  call.forEachOperand([&](Value& operand) {
    if (isStored(operand)) stored.push_back(&operand);
  });
  const auto isStoredOperand = [&](const Value& one) {
    return std::ranges::count(stored, &one) > 0;
  };
  const bool isWrittenView =
      has(call, Trait::View) && std::ranges::any_of(call.results(), [&](const auto& result) {
        return dataflow_.writerOf(*result) != nullptr && &dataflow_.rootOf(*result) != result.get();
      });
  const auto isNeeded = [&](const auto& result) { return dataflow_.isNeeded(*result); };
  const bool dropsRest = call.results().size() > 1 &&
                         std::ranges::none_of(call.results() | std::views::drop(1), isNeeded);
  const CallFeatures features(call, isStoredOperand, {isWrittenView, dropsRest});
  const auto mayBeEmpty = [](const Value& tensor) { return hasSizeFromData(tensor); };
  const auto inKernels = [&] { return Facts::of("portable").about(features); };
  if (!target_.delegate || target_.needsIntegers()) return inKernels();
  // The delegate takes no tensor that may turn out empty.
  if (touchesTensor(call, mayBeEmpty)) {
    Fact fact = inKernels();
    if (fact.kind == Fact::Kind::Runs) fact.causes = {"sizes that depend on data"};
    return fact;
  }
  Fact fact = Facts::of(target_.facts).about(features);
  // A sample in the delegate may hide a limit of the kernel that this call is left to.
  if (fact.path == "K") {
    if (Fact limit = inKernels(); limit.isFault()) return limit;
  }
  if (fact.path == "D" && resizesByOddFactor(call))
    return {.kind = Fact::Kind::Wrong, .causes = {"a factor that gives no whole size"}};
  return fact;
}

std::vector<Value*> Placement::computedWeightsOf(const Node& call) const {
  const std::optional<Layer> layer = Layer::of(call);
  std::vector<Value*> weights;
  if (!layer || layer->kind() == Layer::Kind::Embedding || isInPattern_.get(call)) return weights;
  // Then all of the call is constant, which is for the folding passes.
  if (dataflow_.isConstant(*layer->input())) return weights;
  for (Value* weight : {layer->weight(), layer->bias()}) {
    if (weight != nullptr && dataflow_.isConstant(*weight) && !isStored(*weight))
      weights.push_back(weight);
  }
  return weights;
}

void Placement::countPieces() {
  // How often the way to a value enters or leaves the delegate. It is odd for a value in there.
  IdMap<Value, int> crossings;
  for (const Node* call : dataflow_.calls()) {
    int count = 0;
    call->forEachOperand(
        [&](Value& operand) { count = std::max(count, crossings.get(originOf(operand))); });
    const Fact& fact = factOn(*call);
    for (const char step : fact.kind == Fact::Kind::Runs || fact.usesDelegate() ? fact.path : "K")
      count += (count % 2 == 1) != (step == 'D') ? 1 : 0;
    pieces_ = std::max(pieces_, (count + 1) / 2);
    for (const auto& result : call->results())
      crossings[*result] = result->tensorType() != nullptr ? count : 0;
  }
}

}  // namespace pt2opt
