#include "measure/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <set>

#include "run/instance.h"

namespace pt2opt {
namespace {

using Clock = std::chrono::steady_clock;

double millisecondsBetween(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double, std::milli>(end - start).count();
}

double quantileOf(std::vector<double> numbers, double share) {
  std::ranges::sort(numbers);
  const double place = share * static_cast<double>(numbers.size() - 1);
  return std::lerp(numbers[static_cast<size_t>(std::floor(place))],
                   numbers[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
}

/// Calls a program once, and returns the most bytes that its results held at the same time.
int64_t measurePeak(const Contender& contender, Backend& backend) {
  std::set<StoragePtr> given;
  std::map<std::weak_ptr<const Storage>, int64_t, std::owner_less<>> alive;
  int64_t peak = 0;
  Interpreter::Hooks hooks;
  hooks.onInput = [&](const Value&, const Datum& datum) {
    if (datum.tensor() != nullptr) given.insert(datum.tensor()->storage);
    if (!datum.innerTensors) return;
    for (const auto& [path, tensor] : *datum.innerTensors) given.insert(tensor.storage);
  };
  hooks.onResult = [&](const Value&, const Datum& datum) {
    const StoragePtr storage = datum.tensor() != nullptr ? datum.tensor()->storage : nullptr;
    if (!storage || given.contains(storage) || !alive.emplace(storage, storage->size()).second)
      return;
    std::erase_if(alive, [](const auto& entry) { return entry.first.expired(); });
    int64_t bytes = 0;
    for (const auto& [held, size] : alive) bytes += size;
    peak = std::max(peak, bytes);
  };
  backend.seed(0);
  Instance(contender.program, backend, hooks).call(contender.inputs);
  return peak;
}

/// Times the runs of one program, and each call in them.
class Stopwatch {
 public:
  Stopwatch(const Contender& contender, Backend& backend)
      : contender_(contender),
        backend_(backend),
        peakBytes_(measurePeak(contender, backend)),
        instance_(contender.program, backend, {.beforeCall = [this](const Node& call) {
                    starts_.emplace_back(&call, Clock::now());
                  }}) {
    run();
    changedState_ = instance_.changedState([](const std::string&) { return true; });
  }

  void run() {
    // Without this, a KV cache would fill up: each run would do other work, until one overflows it.
    instance_.restore(changedState_);
    backend_.seed(0);
    std::vector<Datum> inputs = instance_.copiesOf(contender_.inputs);
    starts_.clear();
    const Clock::time_point start = Clock::now();
    instance_.callWithoutCopying(std::move(inputs));
    runs_.push_back(millisecondsBetween(start, Clock::now()));
    byCall_.push_back(timesOfCalls());
  }

  void forgetRuns() {
    runs_.clear();
    byCall_.clear();
  }

  Timing timing() const {
    Timing timing{contender_.path, contender_.inputsLabel, runs_};
    timing.peakActivationBytes = peakBytes_;
    forEachNode(contender_.program.graph(), [&](const Node& call) {
      std::vector<double> times;
      for (const std::vector<float>& run : byCall_) times.push_back(run[call.id()]);
      if (std::ranges::max(times) == 0) return;  // It is in a branch that was not taken.
      const double median = quantileOf(std::move(times), 0.5);
      for (Timing::Part* part : {&timing.operators[call.op()],
                                 &timing.modules[std::string(call.metadata().modulePath())]}) {
        ++part->calls;
        part->milliseconds += median;
      }
    });
    return timing;
  }

 private:
  /// The time of each call in the latest run, by its id. A call is charged until the next one
  /// starts, so its time includes freeing its operands.
  std::vector<float> timesOfCalls() const {
    std::vector<float> times(contender_.program.graph().ids().nodes);
    for (size_t i = 0; i + 1 < starts_.size(); ++i) {
      const auto& [call, start] = starts_[i];
      // After the exit of a subgraph, the call that it belongs to goes on.
      const Node& charged = isExit(*call) ? *call->graph().owner() : *call;
      times[charged.id()] += static_cast<float>(millisecondsBetween(start, starts_[i + 1].second));
    }
    return times;
  }

  const Contender& contender_;
  Backend& backend_;
  int64_t peakBytes_;
  Instance instance_;
  std::vector<std::string> changedState_;
  std::vector<double> runs_;
  /// For each run, by the id of the call.
  std::vector<std::vector<float>> byCall_;
  /// When each call of the latest run started. They are summed up afterwards, to keep the hook
  /// cheap.
  std::vector<std::pair<const Node*, Clock::time_point>> starts_;
};

/// Returns the seconds that the last round took.
double warmUp(std::deque<Stopwatch>& watches) {
  constexpr double kLeastMilliseconds = 200;
  const Clock::time_point start = Clock::now();
  double last = 0;
  while (millisecondsBetween(start, Clock::now()) < kLeastMilliseconds) {
    const Clock::time_point before = Clock::now();
    for (Stopwatch& watch : watches) {
      watch.run();
      watch.forgetRuns();
    }
    last = millisecondsBetween(before, Clock::now());
  }
  return last / 1000;
}

}  // namespace

double Timing::quantile(double share) const { return quantileOf(milliseconds, share); }

Speedup Speedup::of(const Timing& first, const Timing& second) {
  // Two loads of one program may differ by a percent or two, however long they are timed.
  constexpr double kLeastNoise = 0.03;
  // In standard deviations, for a confidence of 99.9%.
  constexpr double kWidth = 3.3;
  std::vector<double> ratios;
  for (size_t i = 0; i < first.milliseconds.size(); ++i)
    ratios.push_back(first.milliseconds[i] / second.milliseconds[i]);
  // The sign test: each ratio is as likely to lie above their true median as below it. That assumes
  // nothing of how times are distributed, and a machine that slows down affects both sides alike.
  const double reach = std::min(0.5, kWidth / 2 / std::sqrt(static_cast<double>(ratios.size())));
  const double ratio = first.median() / second.median();
  return {ratio, std::max({kLeastNoise, (quantileOf(ratios, 0.5 + reach) / ratio) - 1,
                           (ratio / quantileOf(ratios, 0.5 - reach)) - 1})};
}

Benchmark Benchmark::of(const std::vector<Contender>& contenders, const Settings& settings,
                        Backend& backend, FunctionRef<void(size_t, size_t)> progress) {
  // With fewer, even the smallest and the largest ratio give less confidence than Speedup claims.
  constexpr double kLeastRuns = 11;
  constexpr double kMostRuns = 10000;
  std::deque<Stopwatch> watches;
  for (const Contender& contender : contenders) {
    within(contender.path, [&] {
      within(contender.inputsLabel, [&] { watches.emplace_back(contender, backend); });
    });
  }
  const double rounds = settings.seconds * static_cast<double>(watches.size()) / warmUp(watches);
  const auto runs = static_cast<size_t>(
      settings.runs.value_or(static_cast<int>(std::clamp(rounds, kLeastRuns, kMostRuns))));
  for (size_t round = 0; round < runs; ++round) {
    // A program runs faster right after itself, while the caches hold its weights. Strict turns
    // give neither that advantage.
    for (Stopwatch& watch : watches) {
      progress(round, runs);
      watch.run();
    }
  }
  progress(runs, runs);

  Benchmark benchmark{.threads = backend.threads()};
  for (const Stopwatch& watch : watches) benchmark.programs.push_back(watch.timing());
  if (watches.size() == 2)
    benchmark.speedup = Speedup::of(benchmark.programs[0], benchmark.programs[1]);
  return benchmark;
}

}  // namespace pt2opt
