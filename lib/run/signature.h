#pragma once

#include <string>
#include <vector>

#include "eval/datum.h"
#include "io/torch_save.h"
#include "ir/program.h"

/// What a program expects of its user inputs.
namespace pt2opt {

/// "x: float32[s0, 4], n: 3; 2 <= s0 <= 12".
std::string describeInputs(const Program& program);

/// Hands `leaves` to the user inputs, by name where they have one and else in order, and checks
/// dtypes, sizes and dynamic ranges. An error shows what is expected.
std::vector<Datum> matchInputs(const Program& program, const std::vector<SavedLeaf>& leaves,
                               bool needsNames);

/// The value of each input symbol in the example that the program was exported with.
SymbolValues exampleSymbols(const Program& program);

/// `tensor` with its dimensions in memory in the order that the exporter recorded.
Tensor inRecordedLayout(const Tensor& tensor, const TensorType& type);

}  // namespace pt2opt
