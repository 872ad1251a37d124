#include "match/trial_sizes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::match {

bool SmallerSizes::shrink(const std::vector<const Node*>& calls,
                          const std::vector<const Value*>& values) {
  // A size up to this stays. The new sizes differ, so that no mix-up of two dimensions can pass.
  constexpr int64_t kSmall = 16;
  const int64_t small = std::min<int64_t>(5 + (2 * std::ssize(steps_)), kSmall);
  std::set<int64_t, std::greater<>> sizes;
  for (const Value* value : values) {
    if (value->tensorType() == nullptr) continue;
    for (const SymInt& size : value->tensorType()->sizes) {
      if (!size.expr && of(size.value) > kSmall) sizes.insert(of(size.value));
    }
  }
  for (const int64_t size : sizes) {
    steps_.emplace_back(size, small);
    if (std::ranges::all_of(calls, [&](const Node* call) { return keepsNumberOfElements(*call); }))
      return true;
    steps_.pop_back();
  }
  return false;
}

bool SmallerSizes::keepsNumberOfElements(const Node& call) const {
  if (!has(call, Trait::Regroups, Trait::Reshapes)) return true;
  const auto shrinkageOf = [&](const Value& value) {
    double factor = 1;
    for (const SymInt& size : value.tensorType()->sizes) {
      if (!size.expr && size.value > 0)
        factor *= static_cast<double>(size.value) / static_cast<double>(of(size.value));
    }
    return factor;
  };
  return std::abs((shrinkageOf(*call.self()) / shrinkageOf(*call.result())) - 1) < 1e-9;
}

int64_t SmallerSizes::of(int64_t size) const {
  for (const auto& [large, small] : steps_) {
    if (size > 0 && size % large == 0) size = size / large * small;
  }
  return size;
}

Geometry SmallerSizes::of(const Geometry& geometry) const {
  if (steps_.empty()) return geometry;
  Geometry smaller{geometry.sizes, geometry.strides};
  int64_t stride = 1;
  const std::vector<size_t> order = geometry.dimensionsByStride();
  for (const size_t dim : order | std::views::reverse) {
    smaller.sizes[dim] = of(geometry.sizes[dim]);
    if (geometry.strides[dim] == 0) continue;
    smaller.strides[dim] = stride;
    stride = saturatingMultiply(stride, std::max<int64_t>(smaller.sizes[dim], 1));
  }
  return smaller;
}

Backend::Arguments SmallerBackend::shrunk(const OperatorSchema& schema, Arguments arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i] || arguments[i]->list() == nullptr ||
        !isOneOf(schema.parameters[i].name, {"size", "shape", "normalized_shape"}))
      continue;
    Dims sizes;
    for (const Datum& size : *arguments[i]->list())
      sizes.push_back(sizes_.of(std::get<int64_t>(size.asLiteral())));
    arguments[i] = Datum::of(sizes);
  }
  return arguments;
}

}  // namespace pt2opt::match
