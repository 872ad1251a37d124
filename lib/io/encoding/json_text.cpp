#include "io/encoding/json_text.h"

#include <simdjson.h>
#include <sys/mman.h>
#include <unistd.h>

#include <optional>

#include "ir/tensor/storage.h"
#include "support/encoding.h"
#include "support/error.h"
#include "support/file.h"
#include "support/limits.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

constexpr size_t kPadding = simdjson::SIMDJSON_PADDING;
/// A smaller text is copied, and a larger one is given back in steps of this size.
constexpr size_t kStep = size_t{4} << 20;

size_t pageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

void checkSize(uint64_t size) {
  if (size > limits::kJsonBytes)
    throw inputError("the JSON is larger than the limit of " + formatSize(limits::kJsonBytes));
}

/// A range of a file and the padding after it. Reading a page past the end of a file is a fault, so
/// the file is mapped over blank pages that reach far enough.
std::optional<Bytes> mapPadded(const File& file, uint64_t offset, size_t size) {
  const size_t lead = offset % pageSize();
  const size_t whole = lead + size + kPadding;
  void* start = mmap(nullptr, whole, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return std::nullopt;
  const Bytes pages = Bytes::adoptMapping(start, whole);
  if (mmap(start, lead + size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.descriptor(),
           static_cast<off_t>(offset - lead)) == MAP_FAILED) {
    return std::nullopt;
  }
  return pages.slice(lead, size + kPadding);
}

}  // namespace

JsonText::JsonText(std::string saved) : copy_(toUtf8(std::move(saved))) {
  copy_.append(kPadding, ' ');
}

JsonText JsonText::of(const File& file) { return of(file, 0, file.size()); }

JsonText JsonText::of(const Storage& entry) {
  checkSize(entry.size());
  const FileRange* range = entry.fileRange();
  if (range == nullptr) return JsonText(std::string(entry.read().view()));
  entry.check();
  return of(*range->file, range->offset, range->size);
}

JsonText JsonText::of(const File& file, uint64_t offset, uint64_t size) {
  checkSize(size);
  // PyTorch and pt2opt start a program like this, which rules out any need for decoding.
  if (size >= kStep && file.readText(offset, 2) == "{\"") {
    if (std::optional<Bytes> mapping = mapPadded(file, offset, size))
      return JsonText(std::move(*mapping));
  }
  std::string saved;
  saved.reserve(size + kPadding);
  saved.resize(size);
  file.readInto(offset, saved.data(), size);
  return JsonText(std::move(saved));
}

std::string_view JsonText::view() const {
  const std::string_view padded = copy_.empty() ? mapping_.view() : copy_;
  return padded.substr(0, padded.size() - kPadding);
}

void JsonText::advanceTo(const char* position) {
  if (!copy_.empty()) return;
  const auto done = static_cast<size_t>(position - mapping_.data());
  // A position before the last one means that the text is being read again.
  if (done >= released_ && done - released_ < kStep) return;
  const size_t lead = reinterpret_cast<uintptr_t>(mapping_.data()) % pageSize();
  madvise(mapping_.data() - lead, done - (done % pageSize()), MADV_DONTNEED);
  released_ = done;
}

}  // namespace pt2opt
