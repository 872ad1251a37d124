#pragma once

#include "pass/rewriter.h"
#include "passes/edit/specialize/bindings.h"

namespace pt2opt::passes {

/// Gives the symbols their new ranges, and the sizes that are derived from them too. The example
/// sizes move into those ranges, since PyTorch traces a loaded program at them.
void setBounds(Rewriter& rewriter, const Bindings& bindings, const Guards& guards);

}  // namespace pt2opt::passes
