#pragma once

#include <string>
#include <vector>

#include "eval/backend.h"
#include "io/saved_leaves.h"
#include "ir/program.h"

/// What a program expects of its user inputs.
namespace pt2opt {

/// "x: float32[s0, 4], n: 3; 2 <= s0 <= 12".
std::string describeInputs(const Program& program);

/// Returns one datum per user input, taken from `leaves` and checked for dtype, sizes and ranges.
/// Leaves that nest as the program's arguments do are matched by their keys. Others are matched by
/// name where they have one, and else in order, which `needsNames` forbids. An error shows what is
/// expected. With a `floatCaster`, floats of another width are cast instead of refused.
std::vector<Datum> matchInputs(const Program& program, const std::vector<SavedLeaf>& leaves,
                               bool needsNames, Backend* floatCaster = nullptr);

/// The bounds that PyTorch holds `symbol + shift` to. It traces as if sizes were at least 2, but
/// lets 0 and 1 through.
Range acceptedRange(const Program& program, std::string_view symbol, int64_t shift = 0);
/// Whether the sizes of the inputs are within those bounds when the symbols have these values.
bool acceptsSizes(const Program& program, const SymbolValues& symbols);
/// Whether `data` have the types of the user inputs.
bool accepts(const Program& program, const std::vector<Datum>& data);
/// Like accepts(), but throws an input error that shows what is expected.
void checkInputs(const Program& program, const std::vector<Datum>& data);

/// The strides of a tensor of these sizes whose dimensions lie in memory in the recorded order.
Dims recordedStrides(const Dims& sizes, const TensorType& type);
/// `tensor` with its dimensions in memory in the order that the exporter recorded.
Tensor inRecordedLayout(const Tensor& tensor, const TensorType& type);

}  // namespace pt2opt
