#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "edit/prefixes.h"
#include "edit/weights.h"
#include "io/checkpoint.h"

namespace pt2opt {

/// A checkpoint, as seen under the names of one program.
class WeightSource {
 public:
  /// `names` are all that the program may ask for. Without `prefixes`, Prefixes::find() chooses.
  WeightSource(std::string path, const std::set<std::string>& names,
               const std::optional<Prefixes>& prefixes);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& files() const { return checkpoint_.paths; }
  const Prefixes& prefixes() const { return prefixes_; }

  /// The checkpoint's tensor for a weight, not yet cast; null if there is none. Throws an input
  /// error if its sizes or dtype do not fit, or if two names of the weight have different values.
  const Tensor* find(const Weight& weight);
  /// The unused key that looks most like a misspelling of the one for `fqn`; empty if none does.
  std::string nearestKey(const std::string& fqn) const;
  /// The keys with the program's prefix that find() was never asked for.
  std::vector<std::string> unusedKeys() const;

 private:
  std::string path_;
  Checkpoint checkpoint_;
  Prefixes prefixes_;
  std::set<std::string> used_;
};

}  // namespace pt2opt
