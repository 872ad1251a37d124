#pragma once

#include <optional>
#include <set>
#include <string>

namespace pt2opt {

/// How the keys of a checkpoint differ from the FQNs of a program. A wrapper around the model, such
/// as the one that export needed or `DistributedDataParallel`, puts its name in front of either.
struct Prefixes {
  /// The prefixes under which the most FQNs have a key. Both are empty if any FQN is a key as it
  /// stands. Throws an input error if two choices are equally good.
  static Prefixes find(const std::set<std::string>& fqns, const std::set<std::string>& keys);

  /// Nothing if the FQN lacks the program's prefix.
  std::optional<std::string> keyFor(const std::string& fqn) const;
  /// "adding 'model.' to its keys"; empty if both are empty.
  std::string describe() const;

  friend auto operator<=>(const Prefixes&, const Prefixes&) = default;

  /// Each is empty, or ends in a dot.
  std::string ofProgram;
  std::string ofCheckpoint;
};

}  // namespace pt2opt
