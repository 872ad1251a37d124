#pragma once

#include <algorithm>

#include "check/layer_errors.h"
#include "ir/copy.h"
#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Measures for the report what a pass loses along the model, if a report is wanted. Construct it
/// before the pass changes the program.
class LayerErrorRecorder {
 public:
  LayerErrorRecorder(Rewriter& rewriter, std::vector<Batch> batches)
      : rewriter_(rewriter), batches_(std::move(batches)) {
    constexpr size_t kMostBatches = 4;
    batches_.resize(std::min(batches_.size(), kMostBatches));
    if (rewriter.listener().wantsLayerErrors()) before_ = copyOf(rewriter.program());
  }

  void finish() {
    if (!before_) return;
    rewriter_.endPhase();
    rewriter_.report().log().layerErrors = std::make_shared<LayerErrors>(
        LayerErrors::of(*before_, rewriter_.program(), batches_, rewriter_.backend()));
  }

 private:
  Rewriter& rewriter_;
  std::vector<Batch> batches_;
  std::optional<Program> before_;
};

}  // namespace pt2opt::passes
