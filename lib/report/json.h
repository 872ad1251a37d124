#pragma once

#include <string>

/// What the commands write for scripts. Each has a schema of the same name in schemas/.
namespace pt2opt {

struct Diff;
struct PassTable;
struct Report;
struct Summary;

std::string inspectJson(const Summary& summary);
std::string diffJson(const Diff& diff);
std::string reportJson(const Report& report);
std::string passesJson(const PassTable& table);

}  // namespace pt2opt
