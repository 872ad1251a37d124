#include "edit/cast_storage.h"

#include <algorithm>
#include <mutex>

#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

class CastStorage final : public Storage {
 public:
  CastStorage(const Tensor& source, DType dtype, Backend& backend)
      : source_(withStrides(source, Geometry::contiguous(source.geometry.sizes).strides)),
        dtype_(dtype),
        backend_(backend) {}

  int64_t size() const override { return source_.geometry.numel() * itemSize(dtype_); }

  Bytes read() const override {
    const Bytes bytes = Bytes::zeros(size());
    char* end = bytes.data();
    stream([&](std::string_view piece) { end = std::ranges::copy(piece, end).out; });
    return bytes;
  }

  Bytes readCopy() const override { return read(); }
  void check() const override { source_.storage->check(); }

  void stream(FunctionRef<void(std::string_view)> consume) const override {
    // Few enough to stay in the cache, and for LibTorch not to wake its threads.
    constexpr int64_t kPieceElements = 32'000;
    const auto pieceBytes = static_cast<size_t>(kPieceElements * itemSize(source_.dtype));
    source_.storage->stream([&](std::string_view bytes) {
      for (size_t at = 0; at < bytes.size(); at += pieceBytes)
        consume(cast(bytes.substr(at, pieceBytes)).view());
    });
  }

  std::string peek(int64_t offset, int64_t count) const override {
    const int64_t from = itemSize(source_.dtype);
    const int64_t to = itemSize(dtype_);
    const int64_t first = offset / to;
    const int64_t elements = ((offset + count + to - 1) / to) - first;
    const Bytes bytes = cast(source_.storage->peek(first * from, elements * from));
    return std::string(bytes.view().substr(offset % to, count));
  }

 private:
  Bytes cast(std::string_view bytes) const {
    // A writer may have several threads, and a back end takes one call at a time.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const Tensor piece =
        Tensor::fromBytes(source_.dtype, {std::ssize(bytes) / itemSize(source_.dtype)}, bytes);
    return backend_.cast({piece}, dtype_).asTensor().storage->read();
  }

  Tensor source_;
  DType dtype_;
  Backend& backend_;
};

}  // namespace

Tensor castOnDemand(const Tensor& tensor, DType dtype, Backend& backend) {
  return {dtype, Geometry::contiguous(tensor.geometry.sizes),
          std::make_shared<CastStorage>(tensor, dtype, backend)};
}

}  // namespace pt2opt
