#include "target/linear_claims.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include "ir/ops/moves.h"

namespace pt2opt {
namespace {

constexpr std::string_view kModules = "nn_module_stack";
constexpr std::string_view kLinearType = ",torch.nn.modules.linear.Linear";
constexpr std::string_view kPlainType = ",torch.nn.modules.module.Module";
/// Only a strict export records this stack. Where it is there, it counts instead of the modules.
constexpr std::string_view kFunctions = "source_fn_stack";

/// The metadata that all calls of one linear layer share; empty for a call that is in no such
/// layer.
std::string_view claimOf(const Node& node) {
  const std::string_view functions = node.metadata().get(kFunctions);
  const std::string_view stack = functions.empty() ? node.metadata().get(kModules) : functions;
  const bool isLinear = stack.ends_with(kLinearType) || stack.ends_with(",torch._C._nn.linear") ||
                        stack.ends_with(",torch.nn.functional.linear");
  return isLinear ? stack : "";
}

bool isIn(const Node* node, const LinearClaim& layer) {
  return node != nullptr && claimOf(*node) == claimOf(layer.product.call());
}

/// A factor of the product, followed back through first arguments to where it enters the layer.
struct Factor {
  const Value* entry = nullptr;
  int transposes = 0;
  /// Apart from the transposes, it passes only through calls that fit a batch to the product.
  bool isOnlyMoved = true;
};

Factor traceFactor(const LinearClaim& layer, const Value* operand) {
  Factor factor{.entry = operand};
  while (factor.entry != nullptr && isIn(factor.entry->producer(), layer)) {
    const Node& call = *factor.entry->producer();
    if (permutationOf(call) == Dims{1, 0}) {
      ++factor.transposes;
    } else if (!has(call, Trait::FitsBatch)) {
      factor.isOnlyMoved = false;
    }
    factor.entry = call.self();
  }
  return factor;
}

/// The one tensor that leaves the layer; null if there are more.
const Value* exitOf(const LinearClaim& layer) {
  std::vector<const Value*> leaving;
  const auto leaves = [&](const Use& use) { return !isIn(use.user(), layer); };
  for (const Node* call : layer.calls) {
    for (const auto& result : call->results()) {
      if (result->tensorType() != nullptr && std::ranges::any_of(result->uses(), leaves))
        leaving.push_back(result.get());
    }
  }
  return leaving.size() == 1 ? leaving.front() : nullptr;
}

bool hasRank(const Value* value) { return value != nullptr && value->rank() > 0; }

std::span<const SymInt> batchSizes(const Value& value) {
  const std::span sizes(value.tensorType()->sizes);
  return sizes.first(sizes.size() - 1);
}

Factor inputOf(const LinearClaim& layer) { return traceFactor(layer, layer.product.input()); }

}  // namespace

bool LinearClaim::isWhole() const {
  const Factor input = inputOf(*this);
  const Factor weight = traceFactor(*this, product.weight());
  const Value* output = exitOf(*this);
  return input.isOnlyMoved && input.transposes == 0 && weight.isOnlyMoved &&
         weight.transposes == 1 && hasRank(input.entry) && hasRank(output) &&
         std::ranges::equal(batchSizes(*input.entry), batchSizes(*output));
}

const Value* LinearClaim::weight() const { return traceFactor(*this, product.weight()).entry; }

void withdrawClaim(Metadata& metadata) {
  metadata.erase(kFunctions);
  std::string modules(metadata.get(kModules));
  if (!modules.ends_with(kLinearType)) return;
  modules.resize(modules.size() - kLinearType.size());
  metadata.set(kModules, modules.append(kPlainType));
}

std::vector<LinearClaim> findLinearClaims(Graph& graph) {
  std::vector<LinearClaim> layers;
  std::unordered_map<std::string_view, size_t> places;
  forEachNode(graph, [&](const Node& node) {
    const std::optional<Layer> layer = Layer::of(node);
    if (!layer || !(isMatrixProduct(node) || layer->takesBatchedWeight()) || claimOf(node).empty())
      return;
    if (places.try_emplace(claimOf(node), layers.size()).second)
      layers.push_back({.product = *layer});
  });
  if (layers.empty()) return layers;
  forEachNode(graph, [&](Node& node) {
    const auto place = places.find(claimOf(node));
    if (place != places.end()) layers[place->second].calls.push_back(&node);
  });
  return layers;
}

std::vector<const Node*> batchedLinearProducts(Graph& graph) {
  std::vector<const Node*> products;
  for (const LinearClaim& layer : findLinearClaims(graph)) {
    if (layer.product.takesBatchedWeight()) products.push_back(&layer.product.call());
  }
  return products;
}

IdMap<Node, bool> callsOfLayersToKeepWhole(const Program& program, const Analysis& analysis) {
  IdMap<Node, bool> isKept;
  const auto isDynamic = [](const SymInt& size) { return size.expr != nullptr; };
  for (const LinearClaim& layer : findLinearClaims(program.graph())) {
    if (!layer.isWhole() || layer.weight() == nullptr) continue;
    if (analysis.frozenInput(*layer.weight()) != nullptr &&
        std::ranges::count_if(batchSizes(*inputOf(layer).entry), isDynamic) < 2)
      continue;
    for (const Node* call : layer.calls) isKept[*call] = true;
  }
  return isKept;
}

}  // namespace pt2opt
