#pragma once

#include "pass/pass.h"

namespace pt2opt {

/// The passes and named pipelines that come with pt2opt. Add to the copy to run passes of your own.
PassTable builtinPasses();

namespace passes {

Pass applyRules();
Pass channelsLast();
Pass computeAot();
Pass cse();
Pass dce();
Pass dedup();
Pass duplicate();
Pass eval();
Pass extract();
Pass foldAffine();
Pass foldBatchNorm();
Pass foldMeta();
Pass fuse();
Pass fuseConstArgs();
Pass legalize();
Pass lift();
Pass mergeLora();
Pass mixedPrecision();
Pass moveToDevice();
Pass narrow();
Pass quantize();
Pass setWeights();
Pass simplify();
Pass specialize();
Pass streamline();
Pass strip();
Pass trace();
Pass unwrapSubclasses();
Pass useOnednn();

}  // namespace passes
}  // namespace pt2opt
