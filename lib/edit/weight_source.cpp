#include "edit/weight_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/relayout.h"
#include "support/error.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Integers and 8-bit floats stand for weights only together with scales, which a cast would
/// ignore.
bool canCast(DType from, DType to) {
  const auto isWideFloat = [](DType dtype) {
    return numberKind(dtype) == NumberKind::Real && itemSize(dtype) > 1;
  };
  const auto isExact = [](DType dtype) { return isKnown(dtype) && !isInexact(dtype); };
  const bool areComplex =
      numberKind(from) == NumberKind::Complex && numberKind(to) == NumberKind::Complex;
  return from == to || areComplex || (isWideFloat(from) && isWideFloat(to)) ||
         (isExact(from) && isExact(to));
}

/// BERT's checkpoints still have the names that its layer norms had in TensorFlow.
void renameOldKeys(Checkpoint& checkpoint, const std::set<std::string>& names) {
  for (const auto& [old, usual] :
       {std::pair("LayerNorm.gamma", "LayerNorm.weight"), {"LayerNorm.beta", "LayerNorm.bias"}}) {
    const auto isOld = [&](const std::string& name) { return name.ends_with(old); };
    if (std::ranges::any_of(names, isOld)) continue;
    std::vector<std::string> keys;
    std::ranges::copy_if(std::views::keys(checkpoint.tensors), std::back_inserter(keys), isOld);
    for (const std::string& key : keys) {
      auto entry = checkpoint.tensors.extract(key);
      entry.key() = replaceAll(key, old, usual);
      checkpoint.tensors.insert(std::move(entry));
    }
  }
}

}  // namespace

WeightSource::WeightSource(std::string path, const std::set<std::string>& names,
                           const std::optional<Prefixes>& prefixes)
    : path_(std::move(path)), checkpoint_(Checkpoint::read(path_)) {
  renameOldKeys(checkpoint_, names);
  const auto keys = std::views::keys(checkpoint_.tensors);
  prefixes_ =
      prefixes ? *prefixes
               : within(path_, [&] { return Prefixes::find(names, {keys.begin(), keys.end()}); });
}

const Tensor* WeightSource::find(const Weight& weight) {
  const std::pair<const std::string, Tensor>* first = nullptr;
  for (const std::string& name : weight.names) {
    const auto found = checkpoint_.tensors.find(prefixes_.keyFor(name).value_or(""));
    if (found == checkpoint_.tensors.end()) continue;
    const auto& [key, tensor] = *found;
    used_.insert(key);
    const bool hasSizes = tensor.geometry.sizes == weight.geometry.sizes;
    if (!hasSizes || !canCast(tensor.dtype, weight.dtype)) {
      throw inputError(
          fmt::format("'{}' is {} in {}, but the program takes {}", key, toString(tensor), path_,
                      toString(Tensor{weight.dtype, weight.geometry})),
          hasSizes ? "a cast would neither quantize nor dequantize it"
                   : "a model of other sizes has to be exported again");
    }
    if (first != nullptr && !haveSameElements(first->second, tensor)) {
      throw inputError(fmt::format("'{}' and '{}' are tied in the program, and differ in {}",
                                   first->first, key, path_),
                       "a model that does not tie them has to be exported again");
    }
    if (first == nullptr) first = &*found;
  }
  return first != nullptr ? &first->second : nullptr;
}

std::string WeightSource::nearestKey(const std::string& fqn) const {
  const std::vector<std::string> near =
      nearest(prefixes_.keyFor(fqn).value_or(fqn), unusedKeys(), 1);
  return near.empty() ? "" : near.front();
}

std::vector<std::string> WeightSource::unusedKeys() const {
  std::vector<std::string> unused;
  for (const std::string& key : std::views::keys(checkpoint_.tensors)) {
    if (!used_.contains(key) && key.starts_with(prefixes_.ofCheckpoint)) unused.push_back(key);
  }
  return unused;
}

}  // namespace pt2opt
