#pragma once

#include <utility>
#include <vector>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt::match {

/// Smaller static sizes for the trial of a large match. Equal sizes stay equal, and a size that is
/// a multiple of another stays that multiple, as the views between the calls need.
class SmallerSizes {
 public:
  /// Makes one more size small, the largest that the reshaping ones of `calls` allow. Returns false
  /// if there is none left.
  bool shrink(const std::vector<const Node*>& calls, const std::vector<const Value*>& values);

  int64_t of(int64_t size) const;
  /// The dimensions lie in memory in the same order as before.
  Geometry of(const Geometry& geometry) const;

 private:
  bool keepsNumberOfElements(const Node& call) const;

  /// Each step divides the multiples of its first number by that, and multiplies them by its
  /// second.
  std::vector<std::pair<int64_t, int64_t>> steps_;
};

/// Runs calls with the smaller sizes in place of those that their arguments spell out.
class SmallerBackend final : public Backend {
 public:
  SmallerBackend(Backend& backend, const SmallerSizes& sizes) : backend_(backend), sizes_(sizes) {}

  const OperatorSchema* schema(const std::string& op) override { return backend_.schema(op); }
  std::vector<Datum> call(const OperatorSchema& schema, const Arguments& arguments,
                          const CallOptions& options) override {
    return backend_.call(schema, shrunk(schema, arguments), options);
  }
  std::optional<std::vector<Datum>> callView(const OperatorSchema& schema,
                                             const Arguments& arguments) override {
    return backend_.callView(schema, shrunk(schema, arguments));
  }
  std::optional<std::vector<Datum>> callMeta(const OperatorSchema& schema,
                                             const Arguments& arguments) override {
    return backend_.callMeta(schema, shrunk(schema, arguments));
  }
  std::vector<std::string> operatorNames() override { return backend_.operatorNames(); }
  size_t admitOperators(FunctionRef<void()> load) override { return backend_.admitOperators(load); }
  int threads() const override { return backend_.threads(); }
  void seed(uint64_t seed) override { backend_.seed(seed); }
  void setThreads(int count) override { backend_.setThreads(count); }

 private:
  Arguments shrunk(const OperatorSchema& schema, Arguments arguments) const;

  Backend& backend_;
  const SmallerSizes& sizes_;
};

}  // namespace pt2opt::match
