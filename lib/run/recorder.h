#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "run/joined_batches.h"
#include "run/numbers.h"

namespace pt2opt {

/// Keeps statistics of the values of a running program and, if asked, the values too.
class Recorder {
 public:
  struct Record {
    const Value* value = nullptr;
    std::string name;
    DType dtype = DType::Float32;
    /// As it was first seen.
    Dims sizes;
    Statistics statistics;
  };

  /// Without a `scratchFolder` it keeps only statistics.
  Recorder(const Program& program, Backend& backend, const std::string* scratchFolder);

  void record(const Value& value, const Tensor& tensor, const Statistics& statistics, size_t batch);

  /// In the order in which the values were first produced.
  const std::vector<Record>& records() const { return records_; }

  /// As schemas/trace.schema.json describes.
  void writeStatistics(OutputFile& file, size_t batches) const;
  void writeValues(OutputFile& file) { values_->writeTo(file); }

 private:
  Backend& backend_;
  IdMap<Value, std::string> names_;
  /// For each value, one more than the index of its record; 0 if it has none yet.
  IdMap<Value, size_t> places_;
  std::vector<Record> records_;
  std::optional<JoinedBatches> values_;
};

}  // namespace pt2opt
