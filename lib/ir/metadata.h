#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/tensor/dtype.h"
#include "support/functional.h"

namespace pt2opt {

/// One entry of `nn_module_stack`.
struct ModuleFrame {
  /// Differs between two calls of one module.
  std::string_view call;
  std::string_view path;
};

/// The strings that the exporter attached to a call. They are most of a program's JSON, and stack
/// traces and module stacks recur from call to call, so calls share them.
class Metadata {
 public:
  /// Visits each key with its text, sorted by key.
  void forEach(FunctionRef<void(std::string_view, std::string_view)> visit) const;
  /// Empty if there is no such key.
  std::string_view get(std::string_view key) const;
  void set(std::string_view key, std::string_view text);
  /// Like set(), but without a copy.
  void share(std::string_view key, std::shared_ptr<const std::string> text);
  bool erase(std::string_view key);

  /// The modules whose `forward` made the call, the outermost first.
  std::vector<ModuleFrame> moduleStack() const;
  /// The path of the innermost of them; empty for the root.
  std::string_view modulePath() const;
  /// "model.py:12: return self.head(x)", from outside PyTorch if possible; empty if unknown.
  std::string sourceLine() const;

 private:
  using Entry = std::pair<std::string, std::shared_ptr<const std::string>>;

  std::vector<Entry> entries_;
};

/// How integers stand for reals: `(q - zeroPoint) * scale`.
struct QuantParams {
  /// One each, or one per index along `axis`.
  std::vector<double> scales;
  std::vector<int64_t> zeroPoints;
  int64_t min = 0;
  int64_t max = 0;
  DType dtype = DType::Int8;
  int64_t axis = 0;
  bool perChannel = false;
};

/// A call's `input_qparams` and `output_qparams`, by top-level argument and result index.
struct QuantAnnotation {
  std::map<size_t, QuantParams> inputs;
  std::map<size_t, QuantParams> outputs;
};

}  // namespace pt2opt
