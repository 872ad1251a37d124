#include "io/weight_finder.h"

#include <fmt/format.h>

#include "ir/tensor/relayout.h"
#include "support/limits.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr size_t kMostListed = 3;

/// "model." for "model.fc.weight" and "fc.weight"; empty unless `longer` ends with `shorter`.
std::string prefixBefore(const std::string& longer, const std::string& shorter) {
  return longer.ends_with("." + shorter) ? longer.substr(0, longer.size() - shorter.size()) : "";
}

/// Whether `held` has the dtype and sizes of `like`, or is its bytes if safetensors lacks its
/// dtype.
bool fits(const Tensor& held, const Tensor& like) {
  if (held.dtype == like.dtype) return held.geometry.sizes == like.geometry.sizes;
  Dims asBytes = like.geometry.sizes;
  asBytes.push_back(itemSize(like.dtype));
  return !safetensorsHolds(like.dtype) && held.dtype == DType::UInt8 &&
         held.geometry.sizes == asBytes;
}

}  // namespace

WeightFinder::WeightFinder(Safetensors file, const LoadOptions& options,
                           std::set<std::string> wanted)
    : file_(std::move(file)), wanted_(std::move(wanted)) {
  // `save_model` notes each name that it dropped, with the one that it kept.
  for (const auto& [dropped, kept] : file_.metadata) {
    if (!file_.tensors.contains(dropped) && file_.tensors.contains(kept)) tie(dropped, kept);
  }
  for (const auto& [a, b] : options.ties) {
    for (const std::string& name : {a, b}) {
      if (wanted_.contains(name) || file_.tensors.contains(name)) continue;
      throw usageError(
          fmt::format("--tie: neither the program nor its weights have a tensor '{}'", name),
          suggest(name, {wanted_.begin(), wanted_.end()}));
    }
    tie(a, b);
  }
}

const std::string& WeightFinder::rootOf(const std::string& name) const {
  const std::string* root = &name;
  for (auto next = ties_.find(*root); next != ties_.end(); next = ties_.find(*root))
    root = &next->second;
  return *root;
}

void WeightFinder::tie(const std::string& a, const std::string& b) {
  std::string child = rootOf(a);
  std::string root = rootOf(b);
  if (child == root) return;
  if (!file_.tensors.contains(root)) std::swap(child, root);
  if (file_.tensors.contains(child)) {
    if (!haveSameElements(file_.tensors.at(child), file_.tensors.at(root))) {
      throw inputError(
          fmt::format("--tie: the weights hold both '{}' and '{}', and they differ", child, root));
    }
    used_.insert(child);
  }
  ties_[child] = root;
}

const std::string& WeightFinder::locate(const std::string& key, const Tensor* like) {
  const auto found = file_.tensors.find(rootOf(key));
  if (found == file_.tensors.end()) throw missing(key, like);
  used_.insert(found->first);
  return found->first;
}

Tensor WeightFinder::find(const std::string& key, const Tensor& like) {
  const std::string& heldKey = locate(key, &like);
  const Tensor& held = file_.tensors.at(heldKey);
  if (!fits(held, like)) {
    throw inputError(fmt::format("tensor '{}' is {} in {}, but the program takes {}", key,
                                 toString(held), file_.paths.front(), toString(like)),
                     "pass the weights that the program was exported with");
  }
  const int64_t spanBytes = saturatingMultiply(like.geometry.span(), itemSize(like.dtype));
  if (std::cmp_greater(spanBytes - like.bytes(), limits::kInflatedBytes)) {
    throw inputError(
        fmt::format("the strides of tensor '{}' spread it over {}, which is past the limit", key,
                    formatSize(spanBytes)));
  }
  Tensor tensor = like;
  StoragePtr& storage = storages_[{heldKey, like.geometry.strides}];
  if (!storage) {
    storage = withStrides({like.dtype, Geometry::contiguous(like.geometry.sizes), held.storage},
                          like.geometry.strides)
                  .storage;
  }
  tensor.storage = storage;
  tensor.geometry.offset = 0;
  return tensor;
}

StoragePtr WeightFinder::findBytes(const std::string& key) {
  return file_.tensors.at(locate(key, nullptr)).storage;
}

Error WeightFinder::missing(const std::string& key, const Tensor* like) const {
  std::vector<std::string> keys;
  std::vector<std::string> lookalikes;
  std::vector<std::string> hints;
  for (const auto& [held, tensor] : file_.tensors) {
    keys.push_back(held);
    if (wanted_.contains(held)) {
      if (like != nullptr && fits(tensor, *like)) lookalikes.push_back(held);
    } else if (const std::string extra = prefixBefore(held, key); hints.empty() && !extra.empty()) {
      hints.push_back(
          fmt::format("the file's keys have the prefix '{}', which the program's lack", extra));
    } else if (const std::string lacking = prefixBefore(key, held);
               hints.empty() && !lacking.empty()) {
      hints.push_back(fmt::format(
          "the program's names have the prefix '{}', which the file's keys lack", lacking));
    }
  }
  if (const std::vector<std::string> near = nearest(key, keys, kMostListed); !near.empty()) {
    hints.push_back("nearest keys: " + listSome(near));
  }
  if (!lookalikes.empty()) {
    hints.push_back(fmt::format("if it is tied to {}, say so: --tie {}={}", listSome(lookalikes),
                                key, lookalikes.size() == 1 ? lookalikes[0] : "NAME"));
  }
  if (hints.empty())
    hints.emplace_back("the file must hold the program's constants as well as its state_dict");
  return inputError(fmt::format("tensor '{}' is not in {}", key, file_.paths.front()),
                    join(hints, "; "));
}

std::string WeightFinder::describeExtras() const {
  std::vector<std::string> extras;
  for (const auto& [key, tensor] : file_.tensors) {
    if (!used_.contains(key)) extras.push_back(key);
  }
  if (extras.empty()) return "";
  return fmt::format("{}: ignoring {} that the program does not have: {}", file_.paths.front(),
                     counted(extras.size(), "tensor"), listSome(extras));
}

}  // namespace pt2opt
