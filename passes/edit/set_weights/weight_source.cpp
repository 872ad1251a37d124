#include "passes/edit/set_weights/weight_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/tensor/relayout.h"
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

void renameKeys(Checkpoint& checkpoint, FunctionRef<std::string(const std::string&)> rename) {
  for (const auto& [key, tensor] : std::exchange(checkpoint.tensors, {})) {
    if (!checkpoint.tensors.emplace(rename(key), tensor).second)
      throw inputError(fmt::format("renaming gives two tensors the key '{}'", rename(key)));
  }
  for (const auto& [dropped, kept] : std::exchange(checkpoint.keptFor, {}))
    checkpoint.keptFor.emplace(rename(dropped), rename(kept));
}

/// The endings that keys had in older checkpoints, which Python still loads, and what they are in
/// these `names` now.
std::map<std::string, std::string> oldEndingsFor(const std::set<std::string>& names) {
  // BERT's layer norms have their names from TensorFlow.
  std::map<std::string, std::string> endings = {{"LayerNorm.gamma", "LayerNorm.weight"},
                                                {"LayerNorm.beta", "LayerNorm.bias"}};
  // `weight_norm` has become a parametrization.
  for (const std::string& name : names) {
    const std::vector<std::string_view> words = split(name, '.');
    if (words.size() < 3 || words.end()[-3] != "parametrizations" ||
        !isOneOf(words.back(), {"original0", "original1"}))
      continue;
    const std::string_view tensor = words.end()[-2];
    endings[fmt::format("{}_{}", tensor, words.back() == "original0" ? 'g' : 'v')] =
        fmt::format("parametrizations.{}.{}", tensor, words.back());
  }
  return endings;
}

/// How many words of `key` are in `name` too. Numbers count double, since they tell layers apart.
size_t likeness(const std::string& name, const std::string& key) {
  const std::string dotted = replaceAll(name, "_", ".");
  const std::vector<std::string_view> words = split(dotted, '.');
  const std::string other = replaceAll(key, "_", ".");
  size_t count = 0;
  for (const std::string_view word : split(other, '.')) {
    if (std::ranges::count(words, word) > 0) count += parseInteger(word) ? 2 : 1;
  }
  return count;
}

}  // namespace

WeightSource::WeightSource(std::string path, const std::set<std::string>& names,
                           const std::vector<Renaming>& renamings,
                           const std::optional<Prefixes>& prefixes)
    : path_(std::move(path)), checkpoint_(Checkpoint::read(path_)) {
  std::map<std::string, std::string> oldEndings = oldEndingsFor(names);
  std::erase_if(oldEndings, [&](const auto& ending) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return name.ends_with(ending.first); });
  });
  const auto rename = [&](std::string key) {
    for (const auto& [from, to] : renamings) key = replaceAll(key, from, to);
    for (const auto& [old, usual] : oldEndings) {
      if (key == old || key.ends_with("." + old))
        key.replace(key.size() - old.size(), old.size(), usual);
    }
    return key;
  };
  within(path_, [&] {
    renameKeys(checkpoint_, rename);
    std::set<std::string> keys;
    for (const auto& [key, tensor] : checkpoint_.tensors) keys.insert(key);
    for (const auto& [dropped, kept] : checkpoint_.keptFor) keys.insert(dropped);
    prefixes_ = prefixes ? *prefixes : Prefixes::find(names, keys);
  });
}

const Tensor* WeightSource::find(const Weight& weight) {
  return find(weight, [&](const std::string& name) { return keyFor(name); });
}

bool WeightSource::hasWithin(const Weight& view, const Weight& base) const {
  return std::ranges::any_of(view.names, [&](const std::string& name) {
    const std::string kept = keptKeyFor(name);
    return !kept.empty() && std::ranges::any_of(base.names, [&](const std::string& other) {
      return keyFor(other) == kept;
    });
  });
}

const Tensor* WeightSource::findTied(const Weight& weight) {
  return find(weight, [&](const std::string& name) { return keptKeyFor(name); });
}

const Tensor* WeightSource::tensorFor(const std::string& fqn) const {
  const std::string kept = keptKeyFor(fqn);
  const auto found = checkpoint_.tensors.find(kept.empty() ? keyFor(fqn) : kept);
  return found != checkpoint_.tensors.end() ? &found->second : nullptr;
}

std::string WeightSource::keptKeyFor(const std::string& fqn) const {
  const auto note = checkpoint_.keptFor.find(keyFor(fqn));
  return note != checkpoint_.keptFor.end() ? note->second : "";
}

const Tensor* WeightSource::find(const Weight& weight,
                                 FunctionRef<std::string(const std::string&)> keyOf) {
  const std::pair<const std::string, Tensor>* first = nullptr;
  for (const std::string& name : weight.names) {
    const auto found = checkpoint_.tensors.find(keyOf(name));
    if (found == checkpoint_.tensors.end()) continue;
    const auto& [key, tensor] = *found;
    used_.insert(key);
    if (!isKnown(tensor.dtype))
      throw inputError(fmt::format("'{}' in {} has a dtype that is not supported", key, path_));
    const bool hasSizes = tensor.geometry.sizes == weight.geometry.sizes;
    if (!hasSizes || !canCast(tensor.dtype, weight.dtype)) {
      // A script that casts a whole state_dict to float16 casts this too.
      if (isBatchCounter(weight)) continue;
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

std::string WeightSource::likeliestKey(const Weight& weight) const {
  std::vector<std::string> keys = unusedKeys();
  std::erase_if(keys, [&](const std::string& key) {
    return checkpoint_.tensors.at(key).geometry.sizes != weight.geometry.sizes;
  });
  const auto best = std::ranges::max_element(
      keys, {}, [&](const std::string& key) { return likeness(weight.fqns.front(), key); });
  return best != keys.end() ? *best : "";
}

std::vector<std::string> WeightSource::unusedKeys() const {
  std::vector<std::string> unused;
  for (const std::string& key : std::views::keys(checkpoint_.tensors)) {
    if (!used_.contains(key) && key.starts_with(prefixes_.ofCheckpoint)) unused.push_back(key);
  }
  return unused;
}

}  // namespace pt2opt
