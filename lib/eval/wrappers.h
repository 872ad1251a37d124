#pragma once

#include "eval/interpreter.h"
#include "ir/ops/wrapped_call.h"

namespace pt2opt {

/// Whether the operator only prints. A run leaves such calls out.
bool onlyPrints(std::string_view op);

/// What stands for a token at run time. It holds nothing, as it only puts calls in order.
Datum newToken();

/// Runs a wrapped operator as PyTorch does, and returns one datum per return value of `node`.
std::vector<Datum> callWrapped(Backend& backend, const Node& node, const WrappedCall& call,
                               Interpreter::Lookup lookup, const CallOptions& options);

}  // namespace pt2opt
