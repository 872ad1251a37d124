#pragma once

#include <optional>

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// What the user has given `quantize:bits=4` to go by.
struct FourBitRequest {
  /// Null if nothing is to be run.
  Calibration* calibration = nullptr;
  /// Whether its batches are the user's. Any others may judge, but are too few to calibrate on.
  bool hasInputs = false;
  /// Set if there is a bar.
  std::optional<Judging> judging;
  std::optional<int64_t> mostBytes;
};

/// Throws an input error if the weights cannot be packed into so many bytes.
void requireRoom(int64_t mostBytes, const Quantization& quantization, Rewriter& rewriter);

/// Gives each weight its width, rounds the weights of `quantization`, and notes the size and the
/// loss. Throws an input error if the bar is out of reach.
IntegerPlan planFourBits(const FourBitRequest& request, Quantization& quantization,
                         Rewriter& rewriter);

}  // namespace pt2opt::precision
