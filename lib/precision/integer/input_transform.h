#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibrate/input_moments.h"

namespace pt2opt::precision {

/// The stored rotation matrices have names that start with this.
inline constexpr std::string_view kRotationName = "hadamard_";

/// What it takes to fit a transform to the weights that meet one input.
struct WeightSummary {
  /// With about `sampleRows` rows.
  static WeightSummary of(const std::vector<Tensor>& matrices, int64_t sampleRows,
                          Backend& backend);

  /// Of all the weights together.
  int64_t outputs = 0;
  /// Of each column, over all rows: a few rows often outweigh the rest.
  std::vector<float> norms = {};
  /// Some rows, one after the other.
  std::vector<float> rows = {};
};

/// A change of a linear layer's input, which its weight and bias make up for exactly.
///
/// All features of a token share one scale, so the few huge ones that transformers have would leave
/// the others only a step or two. There are two cures. *Smoothing* takes each feature's mean out
/// and moves some of its size into the weight (Xiao et al., 2023), and needs calibration. A
/// *rotation* by a Hadamard matrix spreads each feature evenly over its block (Ashkboos et al.,
/// 2024), and needs none, but costs a small product in floats.
///
/// Matrices are given as their rows, one after the other.
struct InputTransform {
  /// With fewer rows of inputs, the means and sizes of the features would be guesses.
  static constexpr int64_t kLeastRows = 16;

  /// The block in which to rotate the input of layers with so many outputs in all.
  static int64_t blockFor(int64_t columns, int64_t outputs);
  /// The cheapest that rounds about as well as any, on a sample of the inputs. Unless `mayScale`,
  /// the columns of the weights keep their sizes.
  static InputTransform fittedTo(std::span<const float> inputs, const WeightSummary& weights,
                                 bool mayScale);
  /// Factors alone, for weights whose columns have these norms. With too few rows of inputs, or
  /// none, all features are taken to be of one size. No factors if they would be about equal.
  static InputTransform scalingFor(std::span<const float> inputs, const std::vector<float>& norms);

  bool isIdentity() const { return factors.empty() && block == 1; }
  /// `((x - means) * factors) @ rotation`.
  std::vector<float> ofInputs(std::span<const float> rows) const;
  /// `(w / factors) @ rotation`. The product with the means has to go into the bias.
  std::vector<float> ofWeights(std::span<const float> rows) const;
  /// The matrix for one block, which is its own inverse.
  Tensor rotation() const;
  std::string nameOfRotation() const { return std::string(kRotationName) + std::to_string(block); }
  /// That of a transformed weight, on rows of inputs that are not transformed yet.
  std::optional<Sensitivity> sensitivityOn(std::span<const float> rows, int64_t columns,
                                           Backend& backend) const;
  /// Such as ", smoothed". Empty for the identity.
  std::string describe() const;

  /// One of each for a feature, or none. There are no means without factors.
  std::vector<float> means = {};
  std::vector<float> factors = {};
  /// How many neighbouring features are rotated together: a power of two, and 1 for no rotation.
  int64_t block = 1;
};

}  // namespace pt2opt::precision
