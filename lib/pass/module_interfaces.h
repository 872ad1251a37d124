#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// Watches which tensors go into each module and come out of it, since `extract` cuts there.
///
/// A pass may move that edge without meaning to: it merges a module's first call with an equal one
/// elsewhere, or lets its last transpose cancel against the next. Comparing the program before and
/// after finds this, whichever pass it was.
class ModuleInterfaces {
 public:
  /// Remembers the interfaces that the program has now, unless some are remembered already.
  void remember(const Program& program);
  /// Tells that `other` takes the place of `value`, and holds the same numbers.
  void equate(const Value& value, const Value& other);
  /// Adds to the program's notes the modules that take or give other tensors than were remembered,
  /// and then forgets those.
  void noteChanges(Program& program);

 private:
  /// A module by its number in `modules_`, and a tensor by its id.
  using Crossings = std::vector<std::pair<uint32_t, uint32_t>>;
  struct Interfaces {
    Crossings inputs;
    Crossings results;
  };

  Interfaces interfacesOf(const Program& program);
  /// The modules that the call is in, sorted.
  const std::vector<uint32_t>& modulesOf(const Node* call);
  /// The id that stands for all the values that were equated with this one.
  uint32_t representativeOf(uint32_t id);

  std::optional<Interfaces> remembered_;
  uint32_t firstNewValue_ = 0;
  std::unordered_map<uint32_t, uint32_t> parents_;
  std::map<std::string, uint32_t, std::less<>> modules_;
  std::map<std::string, std::vector<uint32_t>, std::less<>> byStack_;
};

}  // namespace pt2opt
