#pragma once

#include <map>
#include <set>
#include <string>

#include "io/encoding/safetensors.h"
#include "io/package.h"

namespace pt2opt {

/// Finds a program's tensors in a weights file, and explains it when they are not there.
class WeightFinder {
 public:
  /// `wanted` is every key that the program may ask for.
  WeightFinder(Safetensors file, const LoadOptions& options, std::set<std::string> wanted);

  /// Returns a tensor with the type and strides of `like`, and the values that the file holds under
  /// `key` or under a name tied to it. Throws an input error if they are missing or do not fit.
  Tensor find(const std::string& key, const Tensor& like);
  /// The bytes under `key`, whatever their shape.
  StoragePtr findBytes(const std::string& key);
  /// One line about the tensors that nobody asked for; empty if there are none.
  std::string describeExtras() const;

 private:
  const std::string& rootOf(const std::string& name) const;
  void tie(const std::string& a, const std::string& b);
  /// The key in the file that stands for `key`.
  const std::string& locate(const std::string& key, const Tensor* like);
  Error missing(const std::string& key, const Tensor* like) const;

  Safetensors file_;
  std::set<std::string> wanted_;
  /// A union-find forest of tied names. Its roots are names that the file holds, where possible.
  std::map<std::string, std::string> ties_;
  std::set<std::string> used_;
  /// The storages handed out so far, by key and strides, so that tied names share one.
  std::map<std::pair<std::string, Dims>, StoragePtr> storages_;
};

}  // namespace pt2opt
