#pragma once

#include <string>
#include <vector>

#include "check/difference.h"

/// The demands that are judged over several calls together, and what a user could ask for instead.
namespace pt2opt {

/// The signal-to-noise ratio that a lossy result needs unless the user names another demand.
inline constexpr double kUsualLeastSnr = 17;
/// The share of integers that have to agree, likewise.
inline constexpr double kUsualLeastAgreement = 0.99;

/// For each row, its noise as a multiple of that at which it counts as destroyed, which is where
/// its error is about as large as itself.
std::vector<double> damageOfRows(const Totals& totals);

/// The SNR, the KL divergence and the top-1 share of `totals`, and how they fail `tolerance`. Only
/// a result of the program can be logits, so only with `isResult` are those two demanded.
Difference judge(const Totals& totals, const Tolerance& tolerance, bool isResult);

/// `number` with `places` decimals, rounded so that it still passes as a lower bound.
std::string atMost(double number, int places);
/// `number` with two digits, rounded so that it still passes as an upper bound.
std::string atLeast(double number);

/// The flags under which a comparison with these worst figures would pass: "--min-snr 12.3". Empty
/// if there are none, as for a new NaN.
std::string acceptingFlags(const Difference& worst, const Tolerance& tolerance);

}  // namespace pt2opt
