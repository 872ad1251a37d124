#pragma once

#include <vector>

#include "eval/backend.h"
#include "ir/program.h"

namespace pt2opt {

/// What made-up inputs take from the samples.
enum class SampleUse : uint8_t {
  /// They are the samples, tiled or cropped.
  Elements,
  /// They are random, and no integer is larger than the sample's, unless it is 1.
  Bounds,
};

/// One seeded datum per user input, row-major and of the sizes that `symbols` give. Without
/// `samples` they are random, and their integers 0 or 1.
std::vector<Datum> makeUpInputs(const Program& program, Backend& backend,
                                const SymbolValues& symbols, const std::vector<Datum>& samples,
                                SampleUse use);

}  // namespace pt2opt
