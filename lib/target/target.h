#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/obstacle.h"
#include "ir/ops/layer.h"
#include "ir/tensor/tensor.h"
#include "target/static_format.h"

namespace pt2opt {

struct OperatorSchema;

/// How a target computes a linear layer from a weight of integers.
struct IntegerFormat {
  enum class Kernel : uint8_t {
    /// The weight is widened, and the product is one of floats.
    WeightOnly,
    /// Each token is quantized as it comes, by torchao's operators.
    PerToken,
    /// Each token, or each image of a convolution, is quantized as it comes by plain ATen, and
    /// multiplied by `aten._int_mm`.
    IntMm,
    /// It has integers only for static activations, if at all.
    None,
  };

  bool takesConvolutions() const { return kernel == Kernel::IntMm; }
  /// torchao's calls take a matrix of scales, one for each group of a row, and as many zero points.
  bool hasGroups() const { return kernel == Kernel::PerToken; }

  Kernel kernel = Kernel::WeightOnly;
  DType scales = DType::Float32;
  /// The layer may be one of float16 or bfloat16.
  bool takesHalf = false;
  /// The number of input features has to be a multiple of this.
  int64_t featureStep = 1;
};

/// The back end that ExecuTorch hands calls to.
struct Delegate {
  explicit operator bool() const { return !name.empty(); }

  /// What messages call it. Empty if there is none.
  std::string_view name = {};
  /// It finds decomposed linear layers by their metadata; see target/linear_claims.h.
  bool claimsLinearLayers = false;
  /// It converts a stored tensor for its first reader; see target/lowering.h.
  bool convertsStoredTensors = false;
};

/// Where a program will run. The built-in passes ask it what it takes, never what it is called.
///
/// An answer without an obstacle means that nothing is known against the call. What every program
/// has to respect, since any may be on its way to ExecuTorch, is in target/lowering.h.
struct Target {
  /// As `for=` names one. Null if there is none.
  static const Target* named(std::string_view name);
  /// "aten|x86|portable|xnnpack|tosa".
  static std::string choices();
  /// Stock PyTorch, on this kind of device.
  static Target onDevice(const Device& device);

  /// Why it has no kernel for the call. The `schema` of the operator tells more, and may be null.
  Obstacle whyNotTaken(const Node& call, const OperatorSchema* schema = nullptr) const;
  /// Why it cannot compute the layer from integers. `matrix` is the weight as [out, in], and
  /// `group` is how many weights share a scale, or 0 for a whole row. That of a convolution keeps
  /// its further dimensions.
  Obstacle whyNotQuantized(const Layer& layer, const Tensor& matrix, int64_t group) const;

  /// Whether its delegate takes nothing but the calls of its static format.
  bool needsIntegers() const { return staticFormat != nullptr && !staticFormat->takesFloats; }

  std::string_view name;
  std::string device = "cpu";
  /// Whether PyTorch itself runs the program, with all the operators that it has.
  bool isPyTorch = true;
  /// For ExecuTorch, the table that tells what becomes of a call in floats; see target/facts.h.
  std::string_view facts = {};
  Delegate delegate = {};
  /// The built-in rule files that replace calls which it cannot run.
  std::vector<std::string_view> rules = {};
  /// The fusions that lowering would take apart again, and into slower calls.
  std::vector<std::string_view> harmfulFusions = {};
  /// Why it takes no convolution with a channels-last weight.
  Obstacle whyNotChannelsLast = {};
  IntegerFormat integers = {};
  /// The instructions without which its integers are slower than floats. Empty if there are none.
  std::string_view instructions = {};
  bool (*machineHasInstructions)() = nullptr;
  /// Null if it has no static int8.
  const StaticFormat* staticFormat = nullptr;
};

}  // namespace pt2opt
