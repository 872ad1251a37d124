#include "ir/ops/moves.h"

#include <algorithm>
#include <numeric>

namespace pt2opt {

std::optional<Dims> permutationOf(const Node& node) {
  const std::string_view name = viewName(node);
  if (!has(node, Trait::Permutes) || node.quantization()) return std::nullopt;
  for (const Value* value : {node.self(), node.result()}) {
    if (value == nullptr || value->tensorType() == nullptr) return std::nullopt;
  }
  const int64_t rank = std::ssize(node.self()->tensorType()->sizes);
  Dims identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  const auto wrapped = [&](int64_t dim) { return dim < 0 ? dim + rank : dim; };
  const int64_t* first = node.passed(name == "swapaxes" ? "axis0" : "dim0").as<int64_t>();
  const int64_t* second = node.passed(name == "swapaxes" ? "axis1" : "dim1").as<int64_t>();
  Dims order = identity;
  if (name == "t" || name == "numpy_T") {
    std::ranges::reverse(order);
  } else if (const Argument* dims = node.argument("dims")) {
    order = dims->integers().value_or(Dims{rank});
    std::ranges::transform(order, order.begin(), wrapped);
  } else if (name == "mT" || (first != nullptr && second != nullptr)) {
    const int64_t a = wrapped(name == "mT" ? -2 : *first);
    const int64_t b = wrapped(name == "mT" ? -1 : *second);
    if (std::min(a, b) < 0 || std::max(a, b) >= rank) return std::nullopt;
    std::swap(order[a], order[b]);
  } else {
    return std::nullopt;
  }
  const bool keepsRank = std::ssize(node.result()->tensorType()->sizes) == rank;
  return keepsRank && std::ranges::is_permutation(order, identity) ? std::optional(order)
                                                                   : std::nullopt;
}

bool isTransfer(const Node& call) {
  if (!has(call, Trait::Converts) || call.self() == nullptr || call.result() == nullptr)
    return false;
  const TensorType* from = call.self()->tensorType();
  const TensorType* to = call.result()->tensorType();
  return from != nullptr && to != nullptr && from->device != to->device;
}

}  // namespace pt2opt
