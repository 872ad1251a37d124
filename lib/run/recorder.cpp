#include "run/recorder.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_writer.h"
#include "io/encoding/safetensors.h"
#include "ir/relayout.h"
#include "ir/straight_line.h"

namespace pt2opt {
namespace {

using Run = Recorder::Record::Run;

void streamPiece(const FileRange& scratch, const Run& run, uint64_t offset,
                 FunctionRef<void(std::string_view)> consume) {
  const auto size =
      static_cast<uint64_t>(Tensor{run.dtype, Geometry::contiguous(run.sizes)}.bytes());
  fileStorage({scratch.file, offset, size})->stream(consume);
}

/// The sizes of all runs joined along dimension 0, with 0-dim ones stacked; nothing if they differ.
std::optional<Dims> joinedSizes(const std::vector<Run>& runs) {
  Dims joined = runs.front().sizes.empty() ? Dims{0} : runs.front().sizes;
  joined[0] = 0;
  for (const Run& run : runs) {
    const Dims& sizes = run.sizes;
    if (run.dtype != runs.front().dtype || sizes.size() != runs.front().sizes.size())
      return std::nullopt;
    if (!sizes.empty() && !std::equal(sizes.begin() + 1, sizes.end(), joined.begin() + 1))
      return std::nullopt;
    joined[0] += (sizes.empty() ? 1 : sizes[0]) * std::ssize(run.batchesAndOffsets);
  }
  return joined;
}

}  // namespace

Recorder::Recorder(const Program& program, Backend& backend, const std::string* scratchFolder)
    : backend_(backend), names_(uniqueNames(program)) {
  if (scratchFolder != nullptr)
    scratch_ = std::make_unique<OutputFile>(File::scratch(*scratchFolder));
}

void Recorder::record(const Value& value, const Tensor& tensor, size_t batch) {
  size_t& place = places_[value];
  if (place == 0) {
    records_.push_back({&value, names_.get(value), tensor.dtype, tensor.geometry.sizes});
    place = records_.size();
  }
  Record& record = records_[place - 1];
  record.statistics.include(Statistics::of(backend_, tensor));
  if (!scratch_) return;
  if (record.runs.empty() || record.runs.back().sizes != tensor.geometry.sizes ||
      record.runs.back().dtype != tensor.dtype) {
    record.runs.push_back({tensor.dtype, tensor.geometry.sizes});
  }
  record.runs.back().batchesAndOffsets.emplace_back(batch, scratch_->position());
  streamElements(backend_.resolved(tensor),
                 [&](std::string_view piece) { scratch_->append(piece); });
}

const Recorder::Record* Recorder::find(const Value& value) const {
  return places_.get(value) == 0 ? nullptr : &records_[places_.get(value) - 1];
}

void Recorder::writeStatistics(OutputFile& file, size_t batches) const {
  JsonWriter json(&file);
  const auto writeRecord = [&](const Record& record) {
    const Statistics& statistics = record.statistics;
    const auto writeReal = [&](std::string_view key, double number) {
      statistics.finiteCount > 0 ? json.key(key).real(number) : json.key(key).null();
    };
    json.key("op").string(record.value->producer()->op());
    json.key("dtype").string(nameOf(record.dtype));
    json.key("shape").array(record.sizes, [&](int64_t size) { json.integer(size); });
    writeReal("min", statistics.min);
    writeReal("max", statistics.max);
    writeReal("mean", statistics.mean());
    writeReal("abs_max", statistics.absMax());
    json.key("nan_count").integer(statistics.nanCount);
    json.key("inf_count").integer(statistics.infCount);
  };
  json.object([&] {
    json.key("batches").integer(static_cast<int64_t>(batches));
    json.key("nodes").object([&] {
      for (const Record& record : records_)
        json.key(record.name).object([&] { writeRecord(record); });
    });
  });
  json.finish();
  file.append("\n");
}

void Recorder::writeValues(OutputFile& file) {
  const FileRange scratch = scratch_->writtenSince(0);
  std::vector<SafetensorsEntry> entries;
  for (const Record& record : records_) {
    if (const std::optional<Dims> sizes = joinedSizes(record.runs)) {
      entries.push_back({record.name, record.dtype, *sizes, [&](auto consume) {
                           for (const Run& run : record.runs) {
                             for (const auto& [batch, offset] : run.batchesAndOffsets)
                               streamPiece(scratch, run, offset, consume);
                           }
                         }});
      continue;
    }
    // A loop produces a value several times in one batch.
    std::map<size_t, int> occurrences;
    for (const Run& run : record.runs) {
      for (const auto& [batch, offset] : run.batchesAndOffsets) {
        const int earlier = occurrences[batch]++;
        entries.push_back({fmt::format("{}/{}{}", record.name, batch,
                                       earlier > 0 ? fmt::format(".{}", earlier) : ""),
                           run.dtype, run.sizes, [&scratch, &run, at = offset](auto consume) {
                             streamPiece(scratch, run, at, consume);
                           }});
      }
    }
  }
  writeSafetensors(file, std::move(entries), {});
}

}  // namespace pt2opt
