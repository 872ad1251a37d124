#include "precision/integer/rounding.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "calibrate/input_moments.h"
#include "precision/weight_rows.h"

namespace pt2opt::precision {
namespace {

using Floats = std::span<const float>;

/// Rounds a scale up to a bfloat16, since rounding it down would clip weights. A group of zeros
/// gets a scale that is tiny but normal, as XNNPACK demands.
float asScale(float wanted) {
  constexpr float kLeast = 0x1p-100F;
  constexpr uint32_t kDroppedBits = 0xFFFF;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(std::max(wanted, kLeast)) + kDroppedBits) &
                              ~kDroppedBits);
}

/// Rounds numbers to one scale. It is plain arithmetic, so that loops over it are vectorised.
class Steps {
 public:
  Steps(float scale, float least, float most) : inverse_(1 / scale), least_(least), most_(most) {}
  Steps(const Grid& grid, float scale)
      : Steps(scale, static_cast<float>(grid.least()), static_cast<float>(grid.most())) {}

  float nearestTo(float number) const {
    // A float of this size has no fraction, so adding it rounds to the nearest even integer.
    constexpr float kWhole = 0x1.8p23F;
    const float steps = number * inverse_;
    const float above = steps > least_ ? steps : least_;
    return ((above < most_ ? above : most_) + kWhole) - kWhole;
  }

 private:
  float inverse_;
  float least_;
  float most_;
};

float dot(Floats a, const float* b) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

/// Tries a few scales, and returns the one whose errors cost least. A smaller scale clips the
/// largest weights of the group, but has finer steps for all others.
float bestScale(Floats group, const Grid& grid, const float* costs) {
  static constexpr std::array kTries = {1.0F, 1.06F, 0.96F, 0.92F, 0.88F, 0.84F, 0.8F, 0.74F};
  const auto [low, high] = std::ranges::minmax(group);
  const float widest =
      std::max(low / static_cast<float>(grid.least()), high / static_cast<float>(grid.most()));
  float best = asScale(widest);
  float leastCost = INFINITY;
  for (const float factor : kTries) {
    const float scale = asScale(widest * factor);
    const Steps steps(grid, scale);
    float cost = 0;
#pragma omp simd reduction(+ : cost)
    for (size_t i = 0; i < group.size(); ++i) {
      const float error = group[i] - (steps.nearestTo(group[i]) * scale);
      cost += costs[i] * error * error;
    }
    if (cost < leastCost) std::tie(best, leastCost) = std::pair(scale, cost);
  }
  return best;
}

/// With 8 bits, a search gains too little to be worth eight more looks at each weight.
float scaleOfGroupAlone(Floats group, float largest, const Grid& grid, const float* costs) {
  return grid.bits == 8 ? asScale(largest / static_cast<float>(grid.most()))
                        : bestScale(group, grid, costs);
}

/// Rounds the rows of one matrix, which are independent of each other.
class RowRounder {
 public:
  RowRounder(const Tensor& matrix, Grid grid, const Sensitivity* sensitivity, Floats leastScales,
             Spill& spill)
      : sizes_(matrix.geometry.sizes),
        room_(spill.allocate(matrix.geometry.numel())),
        grid_(grid),
        sensitivity_(sensitivity),
        leastScales_(leastScales),
        columns_(columnsOf(matrix)),
        groups_(columns_ / grid.group),
        costs_(sensitivity != nullptr ? sensitivity->costs : std::vector<float>(columns_, 1)),
        scales_(matrix.geometry.sizes[0] * groups_),
        noise_(matrix.geometry.sizes[0]),
        signal_(noise_.size()) {}

  /// Threads may call it at once, for different rows.
  void round(int64_t firstRow, Floats block) {
    std::vector<int8_t> integers(block.size());
    if (!roundInto(firstRow, block, integers)) isFinite_ = false;
    room_.file->write(room_.offset + (firstRow * columns_), bytesOfAll<int8_t>(integers));
  }

  std::optional<RoundedMatrix> result(std::vector<float> offsets) const {
    if (!isFinite_) return std::nullopt;
    const double signal = std::accumulate(signal_.begin(), signal_.end(), 0.0);
    const double noise = std::accumulate(noise_.begin(), noise_.end(), 0.0);
    return RoundedMatrix{{DType::Int8, Geometry::contiguous(sizes_), fileStorage(room_)},
                         matrixOf(scales_, groups_),
                         signal > 0 ? std::sqrt(noise / signal) : 0,
                         std::move(offsets)};
  }

 private:
  /// Returns false for a NaN or an infinity.
  bool roundInto(int64_t firstRow, Floats block, std::span<int8_t> integers) {
    if (sensitivity_ == nullptr) return roundEachAlone(firstRow, block, integers);
    if (!std::isfinite(largestMagnitude(block))) return false;
    roundWithFeedback(firstRow, {block.begin(), block.end()}, integers);
    measureOnSamples(firstRow, block, integers);
    return true;
  }

  float& scaleAt(int64_t row, int64_t column) {
    return scales_[(row * groups_) + (column / grid_.group)];
  }

  float bounded(float scale, int64_t row) const {
    return leastScales_.empty() ? scale : std::max(scale, asScale(leastScales_[row]));
  }

  bool roundEachAlone(int64_t firstRow, Floats block, std::span<int8_t> integers) {
    for (int64_t at = 0; at < std::ssize(block); at += grid_.group) {
      const Floats group = block.subspan(at, grid_.group);
      const int64_t row = firstRow + (at / columns_);
      const float largest = largestMagnitude(group);
      if (!std::isfinite(largest)) return false;
      const float scale = bounded(scaleOfGroupAlone(group, largest, grid_, costs_.data()), row);
      scaleAt(row, at % columns_) = scale;
      const Steps steps(grid_, scale);
      int8_t* rounded = &integers[at];
      float noise = 0;
#pragma omp simd reduction(+ : noise)
      for (size_t i = 0; i < group.size(); ++i) {
        const float step = steps.nearestTo(group[i]);
        const float error = group[i] - (step * scale);
        rounded[i] = static_cast<int8_t>(step);
        noise += error * error;
      }
      noise_[row] += noise;
      signal_[row] += dot(group, group.data());
    }
    return true;
  }

  /// Rounds one column after the other, and adjusts the later columns, which are still floats, to
  /// make up for each error.
  void roundWithFeedback(int64_t firstRow, std::vector<float> block, std::span<int8_t> integers) {
    const int64_t rows = std::ssize(block) / columns_;
    for (const Sensitivity::Band& band : sensitivity_->bands) {
      for (int64_t i = 0; i < band.size; ++i) {
        const int64_t column = band.first + i;
        const float* feedback = &band.feedback[(i * band.size) + i];
        for (int64_t row = 0; row < rows; ++row) {
          float* rest = &block[(row * columns_) + column];
          float& scale = scaleAt(firstRow + row, column);
          if (column % grid_.group == 0)
            scale = bounded(bestScale(Floats(rest, grid_.group), grid_, &costs_[column]),
                            firstRow + row);
          const float step = Steps(grid_, scale).nearestTo(*rest);
          const float error = *rest - (step * scale);
          integers[(row * columns_) + column] = static_cast<int8_t>(step);
#pragma omp simd
          for (int64_t later = 1; later < band.size - i; ++later)
            rest[later] -= error * feedback[later];
        }
      }
    }
  }

  void measureOnSamples(int64_t firstRow, Floats block, std::span<const int8_t> integers) {
    std::vector<float> errors(columns_);
    for (int64_t at = 0, row = firstRow; at < std::ssize(block); at += columns_, ++row) {
      for (int64_t i = 0; i < columns_; ++i)
        errors[i] = block[at + i] - (static_cast<float>(integers[at + i]) * scaleAt(row, i));
      for (size_t first = 0; first < sensitivity_->samples.size(); first += columns_) {
        const Floats sample = Floats(sensitivity_->samples).subspan(first, columns_);
        noise_[row] += std::pow(dot(sample, errors.data()), 2);
        signal_[row] += std::pow(dot(sample, &block[at]), 2);
      }
    }
  }

  Dims sizes_;
  FileRange room_;
  std::atomic<bool> isFinite_ = true;
  Grid grid_;
  const Sensitivity* sensitivity_;
  Floats leastScales_;
  int64_t columns_;
  int64_t groups_;
  std::vector<float> costs_;
  std::vector<float> scales_;
  /// One sum of squares per row, so that no total depends on the order of the threads.
  std::vector<double> noise_;
  std::vector<double> signal_;
};

}  // namespace

std::optional<RoundedMatrix> roundToGrid(const Tensor& matrix, Grid grid,
                                         const InputTransform& transform,
                                         const Sensitivity* sensitivity,
                                         std::span<const float> leastScales, Spill& spill,
                                         Backend& backend) {
  RowRounder rounder(matrix, grid, sensitivity, leastScales, spill);
  std::vector<float> offsets(transform.means.empty() ? 0 : matrix.geometry.sizes[0]);
  forEachBlockOfRows(matrix, backend, [&](int64_t firstRow, Floats block) {
    for (size_t at = 0, row = firstRow; !offsets.empty() && at < block.size();
         at += transform.means.size())
      offsets[row++] = dot(transform.means, &block[at]);
    std::vector<float> transformed;
    if (!transform.isIdentity()) block = transformed = transform.ofWeights(block);
    rounder.round(firstRow, block);
  });
  return rounder.result(std::move(offsets));
}

std::optional<RoundedMatrix> roundToGrid(const Tensor& matrix, Grid grid, RowMaker make,
                                         const Sensitivity* sensitivity, Spill& spill,
                                         Backend& backend) {
  RowRounder rounder(matrix, grid, sensitivity, {}, spill);
  forEachSlabOfRows(matrix, [&](int64_t firstOfSlab, const Tensor& slab) {
    forEachBlockOfRows(make(firstOfSlab, slab), backend, [&](int64_t firstRow, Floats block) {
      rounder.round(firstOfSlab + firstRow, block);
    });
  });
  return rounder.result({});
}

void roundToNearest(std::span<float> rows, Grid grid) {
  const std::vector<float> costs(grid.group, 1);
  for (size_t at = 0; at < rows.size(); at += grid.group) {
    const std::span group = rows.subspan(at, grid.group);
    const float scale = scaleOfGroupAlone(group, largestMagnitude(group), grid, costs.data());
    const Steps steps(grid, scale);
    for (float& weight : group) weight = steps.nearestTo(weight) * scale;
  }
}

void roundPerToken(std::span<float> rows, int64_t columns) {
  for (float* row = rows.data(); row != rows.data() + rows.size(); row += columns) {
    float low = 0;
    float high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < columns; ++i) {
      low = row[i] < low ? row[i] : low;
      high = row[i] > high ? row[i] : high;
    }
    const float scale = std::max((high - low) / UINT8_MAX, std::numeric_limits<float>::min());
    const float least = std::nearbyint(low / scale);
    const Steps steps(scale, least, least + UINT8_MAX);
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) {
      // Adding the difference lets a NaN through.
      row[i] += (steps.nearestTo(row[i]) * scale) - row[i];
    }
  }
}

}  // namespace pt2opt::precision
