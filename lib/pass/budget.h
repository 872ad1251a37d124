#pragma once

#include <cstdint>

namespace pt2opt {

/// How many bytes a run may store: what the program came with, and `--max-growth`.
class Budget {
 public:
  Budget(int64_t stored, int64_t growth) : most_(stored + growth), stored_(stored) {}

  /// How many more bytes the program may store.
  int64_t room() const { return most_ - stored_; }
  bool affords(int64_t growth) const { return growth <= 0 || growth <= room(); }
  /// Takes `growth` out of the room, for tensors that are stored without a Rewriter::replace().
  void charge(int64_t growth) { stored_ += growth; }
  /// Raises the budget, for tensors that a pass adds and that are not to count as growth.
  void exempt(int64_t bytes) { most_ += bytes; }
  /// Replaces the estimates of charge() by the real size, once a pass has ended.
  void settle(int64_t stored) { stored_ = stored; }

 private:
  int64_t most_;
  int64_t stored_;
};

}  // namespace pt2opt
