#include "passes/edit/set_weights/weight_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibrate/calibration.h"
#include "edit/cast_storage.h"
#include "precision/weight_rows.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

constexpr const char* kStartOver =
    "start from the unfolded program, and run the other passes after set-weights";
constexpr const char* kSetFirst = "set the weights before mixed-precision";

/// The least number of an integer or boolean dtype, and the first one past its largest.
std::pair<double, double> boundsOf(DType dtype) {
  if (dtype == DType::Bool) return {0, 2};
  const double count = std::exp2(8 * itemSize(dtype));
  return nameOf(dtype).starts_with('u') ? std::pair(0.0, count) : std::pair(-count / 2, count / 2);
}

/// A number among `values` that a cast to `dtype` would wrap around or make infinite, if any.
std::optional<double> numberPast(DType dtype, const Tensor& values, Backend& backend) {
  if (dtype == DType::Float16) {
    constexpr float kRoundsToInfinity = 65520;
    const float largest = precision::magnitudeOf(values, backend).largest;
    return largest >= kRoundsToInfinity ? std::optional(largest) : std::nullopt;
  }
  const bool narrowsDoubles = values.dtype == DType::Float64 || values.dtype == DType::Complex128;
  if (isInexact(dtype) && !narrowsDoubles) return std::nullopt;
  const auto [least, end] = isInexact(dtype) ? std::pair(-0x1p128, 0x1p128) : boundsOf(dtype);
  const Statistics seen = Statistics::of(backend, values);
  if (seen.min < least) return seen.min;
  return seen.max >= end ? std::optional(seen.max) : std::nullopt;
}

/// Finds the first value that a program computes in float16, and that gets above `most`.
struct FirstLargeValue final : Observer {
  FirstLargeValue(Rewriter& watched, double bound) : rewriter(watched), most(bound) {}

  void onResult(const Value& result, const Datum& datum) override {
    const Tensor* tensor = datum.tensor();
    if (value != nullptr || tensor == nullptr || tensor->dtype != DType::Float16 ||
        !tensor->hasValues() || rewriter.analysis().facts(result).hasInput)
      return;
    const Statistics seen = Statistics::of(rewriter.backend(), *tensor);
    // Minus infinity may be a mask.
    magnitude = seen.infCount > seen.negativeInfCount ? INFINITY : seen.absMax();
    if (magnitude > most) value = &result;
  }

  Rewriter& rewriter;
  double most;
  const Value* value = nullptr;
  double magnitude = 0;
};

}  // namespace

Error refusalOfFolded(const std::vector<std::string>& folded) {
  return inputError(
      fmt::format("weights of this program were folded or merged, such as {}", listSome(folded, 2)),
      kStartOver);
}

void refuseFolded(const Program& program, const WeightNotes& notes) {
  std::vector<std::string> folded(notes.folded.begin(), notes.folded.end());
  for (const auto& [fqn, stored] : program.state) {
    const bool isMadeOfWeights =
        (namesFoldedTensor(fqn) && stored.isParameter) ||
        (fqn.starts_with("_lifted_tensor_constant") && stored.tensor.device.isMeta()) ||
        fqn.starts_with("_frozen_param");
    if (isMadeOfWeights && notes.folded.empty()) folded.push_back(fqn);
  }
  if (!folded.empty()) throw refusalOfFolded(folded);
}

void refuseOtherValues(const std::string& fqn, const Tensor& values,
                       const WeightNotes::Checksum& noted, Backend& backend) {
  const bool needsCast = values.dtype != noted.dtype && isKnown(values.dtype);
  if (WeightNotes::Checksum::of(needsCast ? castOnDemand(values, noted.dtype, backend) : values) ==
      noted)
    return;
  throw inputError(
      fmt::format("a pass has relied on the values of '{}', and the checkpoint has others", fqn),
      kStartOver);
}

void refuseOverflow(const Weight& weight, const Tensor& values, Backend& backend) {
  if (values.dtype == weight.dtype) return;
  if (const std::optional<double> number = numberPast(weight.dtype, values, backend)) {
    throw inputError(
        fmt::format("'{}' is {} in the program, and reaches {:.3g} in the file",
                    weight.fqns.front(), nameOf(weight.dtype), *number),
        weight.dtype == DType::Float16 ? kSetFirst : "export the model again with a wider dtype");
  }
}

void refuseLargeActivations(Rewriter& rewriter, double threshold) {
  // Training moves activations a little, and the threshold leaves far more room than this.
  constexpr double kSlack = 4;
  FirstLargeValue large(rewriter, std::min(kSlack * threshold, kLargestFloat16));
  try {
    Calibration(rewriter, {}).run({&large});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    throw inputError(
        fmt::format("cannot tell whether float16 holds what these weights give: {}", error.what()),
        kSetFirst);
  }
  if (large.value == nullptr) return;
  throw inputError(
      fmt::format("with these weights '{}' reaches {:.3g}, but mixed-precision chose float16 for "
                  "values of up to {:g}",
                  large.value->name(), large.magnitude, threshold),
      kSetFirst);
}

}  // namespace pt2opt::passes
