#pragma once

#include <vector>

#include "eval/backend.h"
#include "ir/program.h"

namespace pt2opt {

/// What made-up inputs take from the sample inputs.
enum class SampleUse : uint8_t {
  /// The elements: each sample is tiled or cropped to the wanted sizes.
  Elements,
  /// Only bounds: the inputs are random, and no integer is above both 1 and the sample's.
  Bounds,
};

/// One seeded datum per user input, row-major and of the sizes that `symbols` give. Without
/// `samples` they are random, and their integers 0 or 1.
std::vector<Datum> makeUpInputs(const Program& program, Backend& backend,
                                const SymbolValues& symbols, const std::vector<Datum>& samples,
                                SampleUse use);

}  // namespace pt2opt
