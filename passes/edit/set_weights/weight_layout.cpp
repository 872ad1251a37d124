#include "passes/edit/set_weights/weight_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "edit/cast_storage.h"
#include "ir/tensor/relayout.h"
#include "support/limits.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

struct View {
  const Weight* weight;
  /// As the program has it now.
  const Tensor* old;
  std::optional<Tensor> values;
};

/// A new storage with room for all views: a copy of the old one, or zeros if that has no values.
StoragePtr storageFor(const std::vector<View>& views) {
  if (const Tensor& old = *views.front().old; old.hasValues())
    return memoryStorage(old.storage->readCopy());
  int64_t size = 0;
  int64_t filled = 0;
  for (const View& view : views) {
    const Tensor tensor{view.weight->dtype, view.weight->geometry};
    size = std::max(size, tensor.extent().second);
    filled = saturatingAdd(filled, tensor.bytes());
  }
  if (std::cmp_greater(size - filled, limits::kInflatedBytes)) {
    throw inputError(fmt::format("the strides of '{}' spread it over {}, which is past the limit",
                                 views.front().weight->fqns.front(), formatSize(size)));
  }
  return memoryStorage(Bytes::zeros(size));
}

/// Returns one storage with the new values of all views. They have to go on sharing it, since a
/// write to one shows in the others.
StoragePtr assemble(const std::vector<View>& views) {
  StoragePtr storage = storageFor(views);
  const auto placeOf = [&](const View& view) {
    Tensor place{view.weight->dtype, view.weight->geometry, storage};
    if (place.fitsStorage()) return place;
    throw inputError(fmt::format("'{}' does not fit its storage", view.weight->fqns.front()));
  };
  for (const View& view : views) {
    if (view.values) copyInto(placeOf(view), *view.values);
  }
  for (const View& view : views) {
    if (!view.values || haveSameElements(placeOf(view), *view.values)) continue;
    throw inputError(
        fmt::format("'{}' is tied to other elements in the program, by sharing their "
                    "memory, and the checkpoint gives them different values",
                    view.weight->fqns.front()));
  }
  return storage;
}

}  // namespace

std::vector<std::optional<Tensor>> layOut(const std::vector<Weight>& weights,
                                          const std::vector<const Tensor*>& values,
                                          Rewriter& rewriter) {
  std::map<size_t, std::vector<View>> byStorage;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Weight& weight = weights[i];
    View& view = byStorage[weight.storage].emplace_back(
        View{&weight, &rewriter.program().state.at(weight.fqns.front()).tensor});
    if (values[i] == nullptr) continue;
    view.values = values[i]->dtype == weight.dtype
                      ? *values[i]
                      : castOnDemand(*values[i], weight.dtype, rewriter.backend());
  }

  std::vector<std::optional<Tensor>> laidOut(weights.size());
  std::set<StoragePtr> taken;
  for (const auto& [number, views] : byStorage) {
    if (std::ranges::none_of(views, [](const View& view) { return view.values.has_value(); }))
      continue;
    if (const auto& [weight, old, given] = views.front();
        views.size() == 1 && weight->geometry.isDense()) {
      const Tensor tensor = withStrides(given.value(), weight->geometry.strides);
      // The checkpoint may tie weights that the program keeps apart, and goes on to write.
      laidOut[weight - weights.data()] =
          taken.insert(tensor.storage).second ? tensor : tensor.isolated(true);
      continue;
    }
    const StoragePtr storage = rewriter.spill().keep(assemble(views));
    const bool isFilled = std::ranges::any_of(views, [&](const View& view) {
      return view.values &&
             view.weight->geometry.numel() * itemSize(view.weight->dtype) == storage->size();
    });
    for (const auto& [weight, old, given] : views) {
      if (given || old->hasValues() || isFilled)
        laidOut[weight - weights.data()] = Tensor{weight->dtype, weight->geometry, storage};
    }
  }
  return laidOut;
}

}  // namespace pt2opt
