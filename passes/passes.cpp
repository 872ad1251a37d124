#include "passes/passes.h"

namespace pt2opt {

PassTable builtinPasses() {
  using namespace passes;
  return {
      .passes = {computeAot(), fuseConstArgs(), foldMeta(), lift(), dedup(), simplify(), cse(),
                 dce(), duplicate(), foldBatchNorm(), strip(), trace()},
      .pipelines =
          {
              {"default", "Everything that keeps results bit for bit",
               "compute-aot,fuse-const-args,fold-meta,lift,dedup,simplify,cse,dce"},
              {"none", "Only convert between forms", ""},
          },
  };
}

}  // namespace pt2opt
