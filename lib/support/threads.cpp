#include "support/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <thread>
#include <vector>

namespace pt2opt {
namespace {

std::atomic<int> limit = 0;

}  // namespace

int threadLimit() { return limit; }

void setThreadLimit(int count) { limit = count; }

void forEachInParallel(size_t count, int mostThreads, FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto drain = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
  };
  const int threads =
      std::min(mostThreads,
               limit > 0 ? limit.load() : static_cast<int>(std::thread::hardware_concurrency()));
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < threads; ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, drain));
  drain();
  for (const std::future<void>& helper : helpers) helper.wait();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace pt2opt
