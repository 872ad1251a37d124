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
  /// `names` are all that the program may ask for. Without `prefixes`, it finds them.
  WeightSource(std::string path, const std::set<std::string>& names,
               const std::optional<Prefixes>& prefixes);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& files() const { return checkpoint_.paths; }
  const Prefixes& prefixes() const { return prefixes_; }

  /// Its values as the checkpoint has them, in any dtype that they can be cast from; null if it has
  /// none. Throws an input error if they do not fit, or if two of its names have different ones.
  const Tensor* find(const Weight& weight);
  /// The key that looks most like a misspelling of what `fqn` should be under; empty if none does.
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
