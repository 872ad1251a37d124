// Before and after:
//
//   parameter w         =>  y = aten.cos(x)
//   a = aten.mul(x, w)      return y
//   y = aten.cos(x)
//   return y

#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {

Pass dce() {
  return {
      "dce",
      "Remove unused calls and tensors",
      "Removes calls whose results are unused and that have no effect, unused operands and "
      "results of subgraphs, and stored tensors that nothing reads. Calls that write, check, draw "
      "random numbers or are unknown stay, as do tensors that a mutation or gradient output names.",
      {},
      [](Rewriter& rewriter, const Options&) { rewriter.edits().discardAllUnused(); }};
}

}  // namespace pt2opt::passes
