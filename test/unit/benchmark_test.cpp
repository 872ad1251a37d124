#include "measure/benchmark.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

namespace pt2opt {
namespace {

/// Made-up times on a machine that jitters, stalls now and then, and slows down halfway.
Speedup speedupOf(double trueRatio, int runs, double jitter, unsigned seed) {
  std::mt19937 random(seed);
  std::lognormal_distribution<double> scatter(0, jitter);
  Timing first;
  Timing second;
  for (int run = 0; run < runs; ++run) {
    const double machine = run < runs / 3 ? 10 : 16;
    const auto draw = [&] { return machine * scatter(random) * (random() % 50 == 0 ? 5 : 1); };
    first.milliseconds.push_back(draw());
    second.milliseconds.push_back(draw() / trueRatio);
  }
  return Speedup::of(first, second);
}

}  // namespace

TEST_CASE("equal programs are within the noise, however much of it there is") {
  int alarms = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    for (const int runs : {11, 30, 300})
      alarms += speedupOf(1, runs, 0.2, seed).isWithinNoise() ? 0 : 1;
  }
  CHECK(alarms <= 1);
}

TEST_CASE("a fifth more or less is told from the noise") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    for (const double ratio : {1.2, 1 / 1.2}) {
      const Speedup found = speedupOf(ratio, 40, 0.03, seed);
      CHECK(!found.isWithinNoise());
      CHECK((found.ratio > 1) == (ratio > 1));
    }
  }
}

TEST_CASE("no number of runs makes a difference of one percent count") {
  CHECK(speedupOf(1.01, 10000, 0.001, 0).isWithinNoise());
}

}  // namespace pt2opt
