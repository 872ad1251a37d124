#pragma once

#include "ir/program.h"

/// In PyTorch's graph a call gives one value or a tuple. The IR has flat results, so for a call
/// with one result only flags that ride along tell which it is.
namespace pt2opt {

bool isOneValue(const std::vector<Return>& returns);
bool givesTuple(const Node& call);

/// Sets those flags on a call that is new, or whose results have changed, and on its bodies.
void sayHowItReturns(Node& call, const Origin& origin);

}  // namespace pt2opt
