#pragma once

#include <vector>

#include "run/inputs.h"

namespace pt2opt {

/// Lets a decoding step take plain sequences of tokens.
///
/// Such a program writes to a cache, and has two integer inputs: tokens, and their position, which
/// is named like `cache_position` or `input_pos`. A batch of tokens without a position becomes the
/// calls that feed each of its rows to the program from position 0 on, less what an
/// `attention_mask` hides. Any other batch, and all those of any other program, stay as they are.
std::vector<GivenBatch> inDecodingSteps(const Program& program,
                                        const std::vector<GivenBatch>& batches);

}  // namespace pt2opt
