#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "target/call_features.h"

/// What ExecuTorch does with single calls. scripts/facts measures that by lowering and running
/// samples, and writes a table for each target:
///
///     aten.softmax.int dtypes=float16|float32|float64
///       dtypes=float64 -> runs K aten._softmax
///       dim=other -> runs K aten._softmax
///       -> runs D
///
/// The conditions after the operator say what the samples cover. Of the rows below it, the first
/// whose conditions hold has the answer.
namespace pt2opt {

struct Fact {
  enum class Kind : uint8_t { Runs, Fails, Wrong, Unknown };

  bool isFault() const { return kind == Kind::Fails || kind == Kind::Wrong; }
  bool usesDelegate() const { return path.find('D') != std::string_view::npos; }
  /// Whether a matrix product or a convolution is among the operators that are left to kernels.
  bool leavesProducts() const;
  /// Such as "in int64 and with a computed weight".
  std::string causesInWords() const;

  Kind kind = Kind::Unknown;
  /// For a call that fails, the step at which it does: "lower", "load" or "run".
  std::string_view step = {};
  /// For a call that runs, the longest way through what it becomes: D for a piece in the delegate,
  /// and K for kernels. It is empty if lowering removes the call.
  std::string_view path = {};
  /// The operators that are left to kernels, or the one that ExecuTorch lacks.
  std::vector<std::string_view> operators = {};
  /// The features of the call that have decided, such as "dim=other".
  std::vector<std::string> causes = {};
};

class Facts {
 public:
  /// From the file of this name in lib/target/facts, which is built in.
  static const Facts& of(std::string_view target);
  /// `table` has to outlast the facts.
  explicit Facts(std::string_view table);

  /// "ExecuTorch 1.6.0".
  const std::string& source() const { return source_; }
  Fact about(const CallFeatures& features) const;
  /// Whether some call of the operator is computed in the delegate.
  bool mayDelegate(const Node& call) const;

 private:
  struct Condition {
    std::string_view feature;
    std::vector<std::string_view> values;
  };
  struct Row {
    std::vector<Condition> conditions;
    Fact fact;
  };
  struct Entry {
    std::vector<Condition> scope;
    std::vector<Row> rows;
  };

  static Row parseRow(std::string_view line);
  const Entry* entryFor(const Node& call) const;

  std::string source_;
  std::map<std::string_view, Entry, std::less<>> entries_;
};

/// The texts of the tables, by file name.
const std::map<std::string_view, std::string_view>& builtInFacts();

}  // namespace pt2opt
