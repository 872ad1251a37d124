#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/checkpoint.h"
#include "passes/edit/set_weights/prefixes.h"
#include "passes/edit/set_weights/weights.h"

namespace pt2opt {

/// A checkpoint, as seen under the names of one program.
class WeightSource {
 public:
  /// A part of a key, and what to put in its place.
  using Renaming = std::pair<std::string, std::string>;

  /// `names` are all that the program may ask for. The `renamings` apply in order, and first.
  /// Without `prefixes`, Prefixes::find() chooses.
  WeightSource(std::string path, const std::set<std::string>& names,
               const std::vector<Renaming>& renamings, const std::optional<Prefixes>& prefixes);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& files() const { return checkpoint_.paths; }
  const Prefixes& prefixes() const { return prefixes_; }

  /// The checkpoint's tensor for a weight, not yet cast; null if there is none. Throws an input
  /// error if its sizes or dtype do not fit, or if two names of the weight have different values.
  const Tensor* find(const Weight& weight);
  /// Whether the checkpoint has dropped `view` for sharing its memory with `base`.
  bool hasWithin(const Weight& view, const Weight& base) const;
  /// Like find(), for a weight that the checkpoint has dropped as tied to one that it kept.
  const Tensor* findTied(const Weight& weight);
  /// The checkpoint's tensor for `fqn`, whatever its type; null if there is none.
  const Tensor* tensorFor(const std::string& fqn) const;

  /// The unused key that looks most like a misspelling of the one for `fqn`; empty if none does.
  std::string nearestKey(const std::string& fqn) const;
  /// The unused key that is likeliest to be another name for the weight: it has its sizes, and the
  /// most words in common with it. Empty if none has those sizes.
  std::string likeliestKey(const Weight& weight) const;
  /// The keys with the program's prefix that find() was never asked for.
  std::vector<std::string> unusedKeys() const;

 private:
  const Tensor* find(const Weight& weight, FunctionRef<std::string(const std::string&)> keyOf);
  std::string keyFor(const std::string& fqn) const { return prefixes_.keyFor(fqn).value_or(""); }
  std::string keptKeyFor(const std::string& fqn) const;

  std::string path_;
  Checkpoint checkpoint_;
  Prefixes prefixes_;
  std::set<std::string> used_;
};

}  // namespace pt2opt
