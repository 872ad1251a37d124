#pragma once

#include <string>

#include "calibrate/score.h"

namespace pt2opt {

/// As toString() spells it, but with each number rounded to the loose side.
std::string roundedOptionsOf(const Bar& bar);
/// Those figures of the score that the bar is about: "SNR 21.3 dB and KL 0.031".
std::string figuresFor(const Bar& bar, const Score& score);
/// "on 2 batches that did not calibrate".
std::string onBatches(size_t count, bool areHeldOut);

}  // namespace pt2opt
