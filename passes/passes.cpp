#include "passes/passes.h"

#include <utility>

namespace pt2opt {

PassTable builtinPasses() {
  using namespace passes;
  PassTable table;
  const auto add = [&](const std::string& job, std::vector<Pass> passes) {
    for (Pass& pass : passes) table.passes.emplace_back(std::move(pass)).job = job;
  };
  add("Fold constants", {computeAot(), fuseConstArgs(), foldMeta(), lift()});
  add("Clean up", {dedup(), simplify(), cse(), dce()});
  add("Speed up (results round differently)",
      {fuse(), foldBatchNorm(), foldAffine(), mergeLora(), channelsLast(), streamline(),
       useOnednn(), applyRules()});
  add("Shrink (results lose precision)", {mixedPrecision(), quantize(), narrow()});
  add("Fit a target", {legalize()});
  add("Edit", {specialize(), eval(), extract(), moveToDevice(), setWeights(), strip(), duplicate(),
               unwrapSubclasses()});
  add("Look inside", {trace()});

  table.pipelines = {
      {"default", "Everything that keeps results bit for bit",
       "compute-aot,fuse-const-args,fold-meta,lift,dedup,simplify,cse,dce"},
      {"fast", "For speed, by default in PyTorch on a CPU (results round differently)",
       "fuse,compute-aot,fuse-const-args,fold-meta,lift,dedup,simplify,cse,dce,merge-lora,"
       "fold-batch-norm,fold-affine,streamline,channels-last"},
      {"xnnpack", "For Core ATen or Edge programs on their way to XNNPACK",
       "compute-aot,fuse-const-args:keep-linear=true,lift,dedup,dce", "xnnpack"},
      {"none", "Only convert between forms", ""},
  };
  return table;
}

}  // namespace pt2opt
