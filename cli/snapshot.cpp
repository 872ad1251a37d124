#include "cli/snapshot.h"

#include <algorithm>

#include "io/schema/program_json.h"
#include "ir/tensor/relayout.h"

namespace pt2opt::cli {
namespace {

std::string jsonOf(const Program& program) {
  JsonWriter json;
  writeProgramMembers(json, program);
  return json.finish();
}

}  // namespace

Snapshot::Snapshot(const Program& program)
    : json_(jsonOf(program)), state_(program.state), storedBytes_(program.storedBytes()) {}

bool Snapshot::matches(const Program& program) const {
  const auto isSame = [](const auto& a, const auto& b) {
    return a.first == b.first && haveSameElements(a.second.tensor, b.second.tensor);
  };
  return storedBytes_ == program.storedBytes() && json_ == jsonOf(program) &&
         std::ranges::equal(state_, program.state, isSame);
}

}  // namespace pt2opt::cli
