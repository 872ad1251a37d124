#include "analysis/checks.h"
#include "fold/evaluator.h"
#include "pass/rewriter.h"

namespace pt2opt {
namespace {

/// Takes each result from its recorded type, which is what PyTorch's own meta kernel gave. Many of
/// those kernels exist only in Python, so they cannot be run again. The policy has to pick calls
/// whose results are static tensors.
class MetaEvaluator final : public Evaluator {
 public:
  explicit MetaEvaluator(const Analysis& analysis) : analysis_(analysis) {}

  std::optional<Reason> judge(const Tensor& stored) const override {
    return stored.device.isMeta() ? std::optional(Reason::None) : std::nullopt;
  }

  Reason judge(const Node& /*call*/) const override { return Reason::None; }

  Outcome evaluate(const Request& request) override {
    if (request.call.results().empty() && !passesTypeCheck(request.call, analysis_))
      return {Reason::Failed, "the recorded type does not show that the check holds"};
    Outcome outcome;
    for (const auto& result : request.call.results()) {
      Tensor tensor = result->tensorType()->blank().value();
      tensor.storage = nullptr;
      tensor.geometry.offset = 0;
      outcome.results.push_back({std::move(tensor)});
    }
    return outcome;
  }

 private:
  const Analysis& analysis_;
};

}  // namespace

std::unique_ptr<Evaluator> metaEvaluator(Rewriter& rewriter) {
  return std::make_unique<MetaEvaluator>(rewriter.analysis());
}

}  // namespace pt2opt
