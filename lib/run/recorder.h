#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/program.h"
#include "run/numbers.h"
#include "support/output_file.h"

namespace pt2opt {

/// Keeps statistics of the values of a running program and, if asked, the values too. Those go to
/// a scratch file as they come.
class Recorder {
 public:
  struct Record {
    const Value* value = nullptr;
    std::string name;
    DType dtype = DType::Float32;
    /// As it was first seen.
    Dims sizes;
    Statistics statistics;

    /// Consecutive occurrences of one shape, each with its place in the scratch file.
    struct Run {
      DType dtype;
      Dims sizes;
      std::vector<std::pair<size_t, uint64_t>> batchesAndOffsets;
    };
    std::vector<Run> runs;
  };

  /// Without a `scratchFolder` it keeps only statistics.
  Recorder(const Program& program, Backend& backend, const std::string* scratchFolder);

  void record(const Value& value, const Tensor& tensor, size_t batch);

  /// In the order in which the values were first produced.
  const std::vector<Record>& records() const { return records_; }
  /// Null if it was never recorded.
  const Record* find(const Value& value) const;

  /// As schemas/trace.schema.json describes.
  void writeStatistics(OutputFile& file, size_t batches) const;
  /// Joins the batches of each value along dimension 0, or else writes them as `NAME/BATCH`.
  void writeValues(OutputFile& file);

 private:
  Backend& backend_;
  IdMap<Value, std::string> names_;
  /// One more than the index of its record.
  IdMap<Value, size_t> places_;
  std::vector<Record> records_;
  std::unique_ptr<OutputFile> scratch_;
};

}  // namespace pt2opt
