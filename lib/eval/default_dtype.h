#pragma once

#include <optional>

#include "ir/graph.h"

/// Some calls go by `torch.set_default_dtype`, and no file says what that was set to. Whoever loads
/// the program may have set it as its exporter did, or left it at float32.
namespace pt2opt {

/// For a call that makes floats without a float operand or a dtype, such as `ones(3)` or `ids / 2`:
/// the default dtype that its recorded result shows. Nothing for any other call.
std::optional<DType> shownDefaultDType(const Node& node);

/// Whether the call shows a default dtype other than float32. Its result then has the recorded
/// dtype only for a loader that sets the same default.
bool showsUnusualDefaultDType(const Node& node);

/// The first default dtype that a call of the graph shows; float32 if none does.
DType exportersDefaultDType(const Graph& graph);

/// Whether it compares integers with a Python float. Both are rounded to the default dtype first,
/// and no record shows that.
bool comparesInDefaultDType(const Node& node);

/// Whether one of its operands is a tensor of real or complex floats.
bool takesFloatTensor(const Node& node);

}  // namespace pt2opt
