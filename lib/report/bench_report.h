#pragma once

#include <string>

#include "measure/benchmark.h"

namespace pt2opt {

std::string toText(const Benchmark& benchmark, bool isWhole);
std::string toHtml(const Benchmark& benchmark);

}  // namespace pt2opt
