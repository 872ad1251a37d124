#include "run/recorder.h"

#include "io/encoding/json_writer.h"
#include "ir/straight_line.h"

namespace pt2opt {

Recorder::Recorder(const Program& program, Backend& backend, const std::string* scratchFolder)
    : backend_(backend), names_(uniqueNames(program)) {
  if (scratchFolder != nullptr) values_.emplace(*scratchFolder);
}

void Recorder::record(const Value& value, const Tensor& tensor, const Statistics& statistics,
                      size_t batch) {
  size_t& place = places_[value];
  if (place == 0) {
    records_.push_back({&value, names_.get(value), tensor.dtype, tensor.geometry.sizes});
    place = records_.size();
  }
  Record& record = records_[place - 1];
  record.statistics.include(statistics);
  if (values_) values_->add(record.name, backend_.resolved(tensor), batch);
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

}  // namespace pt2opt
