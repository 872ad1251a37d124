#pragma once

#include <vector>

#include "check/difference.h"
#include "pass/bar.h"

namespace pt2opt {

/// How the results of a changed program fare against a bar.
struct Score {
  /// The worst of each figure over the results, as `verify` would give them.
  Difference figures;
  /// The error, roughly as a multiple of what the bar allows. Unlike the figures, it is smooth, and
  /// the losses of two independent roundings add up to about that of both.
  double loss = 0;
  /// The strictest bar of the same measures that it meets with a margin, and so is likely to meet
  /// on other inputs and kernels too. It is empty after a fault that no such bar accepts.
  Bar assured;
  bool meetsBar = false;
  /// How many rows, or integers, the largest result had in all.
  int64_t answers = 0;
};

/// What a Scorer throws if the results of the program as it is give it nothing to go by.
class UnmeasurableLoss : public Error {
 public:
  explicit UnmeasurableLoss(const std::string& cause)
      : Error(ErrorKind::Input, "the loss cannot be measured, since " + cause) {}
};

/// Works out a Score, one batch at a time.
class Scorer {
 public:
  Scorer(const Bar& bar, Backend& backend);

  /// Throws if `expected` holds NaN, or could not be computed.
  void add(const std::vector<Datum>& expected, const std::vector<Datum>& actual);
  /// Throws if the results had no numbers.
  Score score() const;

 private:
  /// A ratio of two sums, to each of which every batch adds a term.
  struct Ratio {
    double value() const;
    /// How far other batches of the same kind may move it.
    double standardError() const;

    std::vector<std::pair<double, double>> terms;
  };

  struct Result {
    Difference difference;
    Ratio noise;
    Ratio kl;
    /// The mean of `1 - cosine` over the batches.
    Ratio angle;
  };

  double lossOf(const Result& result, const Difference& figures) const;
  static void loosenFor(const Result& result, const Difference& figures, Bar& assured);

  Bar bar_;
  Tolerance tolerance_;
  Backend& backend_;
  std::vector<Result> results_;
};

}  // namespace pt2opt
