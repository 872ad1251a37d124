#pragma once

#include <string>

#include "check/comparison.h"

namespace pt2opt {

/// "0.999871", "35.9 dB", "0.0123" and "98.4%". Each is empty where the difference has no such
/// figure.
struct AccuracyText {
  explicit AccuracyText(const Difference& difference);

  std::string cosine;
  std::string snr;
  std::string kl;
  std::string top1;
};

/// A line for each subject whose numbers are not all equal.
std::string figuresOf(const Comparison& comparison);
/// Empty unless something holds NaN on both sides.
std::string nanWarningOf(const Comparison& comparison);
/// One line: "equal bit for bit over 4 calls of the program".
std::string verdictOf(const Comparison& comparison);
std::string toText(const Comparison& comparison);
/// As schemas/verify.schema.json describes.
std::string toJson(const Comparison& comparison);

}  // namespace pt2opt
