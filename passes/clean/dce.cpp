// Export keeps every call that the model made, and every weight that it has. This pass removes
// those that nothing reads.
//
//     c = aten.cos(x)
//     y = aten.sin(x)              =>    y = aten.sin(x)
//
// It declines calls that write, check, draw random numbers or are unknown, and tensors that are
// protected or that a mutation or gradient output names.

#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {

Pass dce() {
  return {"dce",
          "Remove unused calls and tensors",
          "Removes calls whose results are unused and that have no effect, unused operands and "
          "results of subgraphs, and stored tensors that nothing reads.",
          {},
          [](Rewriter& rewriter, const Options&) { rewriter.discardAllUnused(); }};
}

}  // namespace pt2opt::passes
