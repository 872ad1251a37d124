#include "passes/passes.h"

namespace pt2opt {

PassTable builtinPasses() {
  using namespace passes;
  return {
      .passes = {computeAot(),
                 fuseConstArgs(),
                 foldMeta(),
                 lift(),
                 dedup(),
                 simplify(),
                 cse(),
                 dce(),
                 duplicate(),
                 applyRules(),
                 fuse(),
                 foldBatchNorm(),
                 foldAffine(),
                 mergeLora(),
                 channelsLast(),
                 streamline(),
                 mixedPrecision(),
                 quantize(),
                 unwrapSubclasses(),
                 specialize(),
                 extract(),
                 moveToDevice(),
                 setWeights(),
                 strip(),
                 trace()},
      .pipelines =
          {
              {"default", "Everything that keeps results bit for bit",
               "compute-aot,fuse-const-args,fold-meta,lift,dedup,simplify,cse,dce"},
              {"fast", "For running in PyTorch on a CPU (changes rounding)",
               "fuse,compute-aot,fuse-const-args,fold-meta,lift,dedup,simplify,cse,dce,merge-lora,"
               "fold-batch-norm,fold-affine,streamline,channels-last"},
              {"xnnpack", "Core ATen or Edge programs on their way to XNNPACK",
               "compute-aot,fuse-const-args:keep-linear=true,lift,dedup,dce"},
              {"none", "Only convert between forms", ""},
          },
  };
}

}  // namespace pt2opt
