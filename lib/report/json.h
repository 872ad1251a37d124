#pragma once

#include <string>

/// What the commands write for scripts. Each has a schema of the same name in schemas/.
namespace pt2opt {

struct Benchmark;
struct Comparison;
struct Cost;
struct Diff;
struct LayerErrors;
struct PassTable;
struct Report;
struct Summary;
struct TargetReport;
struct Trace;

/// `cost` and `target` may be null.
std::string inspectJson(const Summary& summary, const Cost* cost, const TargetReport* target);
/// `errors` may be null.
std::string verifyJson(const Comparison& comparison, const LayerErrors* errors);
std::string benchJson(const Benchmark& benchmark);
std::string findingsJson(const Trace& trace);
std::string diffJson(const Diff& diff);
std::string reportJson(const Report& report);
std::string passesJson(const PassTable& table);

}  // namespace pt2opt
