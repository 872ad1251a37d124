#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/reason.h"
#include "eval/datum.h"
#include "ir/graph.h"

namespace pt2opt {

class Rewriter;

/// Gives a fold the results of a call, from real kernels or from recorded types.
class Evaluator {
 public:
  struct Request {
    const Node& call;
    /// The datum of an operand. That of a shape-only operand is a blank tensor of its type.
    FunctionRef<Datum(const Value&)> lookup;
    /// The operands whose elements the call reads.
    std::vector<const Value*> reads;
    std::optional<DType> autocast;
  };

  struct Outcome {
    /// Reason::None if there are results.
    Reason refusal = Reason::None;
    std::string detail = {};
    std::vector<Datum> results = {};
  };

  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// Reason::None if the evaluator can compute with this stored tensor. Else why not, or nothing if
  /// that is not worth a remark.
  virtual std::optional<Reason> judge(const Tensor& stored) const = 0;
  /// Why the evaluator need not even try the call; Reason::None if it should.
  virtual Reason judge(const Node& call) const = 0;

  virtual Outcome evaluate(const Request& request) = 0;
};

/// Runs real kernels on real values.
std::unique_ptr<Evaluator> kernelEvaluator(Rewriter& rewriter);

/// For the meta device, where there are no values: a result is a tensor of its recorded type.
std::unique_ptr<Evaluator> metaEvaluator(Rewriter& rewriter);

}  // namespace pt2opt
