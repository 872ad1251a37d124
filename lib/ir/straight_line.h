#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/program.h"

/// A program as one line of calls. A region runs its body once, so its calls stand in its place.
/// Control flow stays one call.
namespace pt2opt {

/// The calls in order. A *moment* is an index into them: the time before that call.
std::vector<Node*> straightLine(const Program& program);

/// Its index among the results of its call, or among the inputs of its graph.
size_t placeOf(const Value& value);

/// The value that an input of a region's body, or a result of a region, stands for. Any other value
/// is its own origin.
Value& originOf(Value& value);

/// Visits the origins of all that a call of the line reads.
void forEachRead(const Node& call, FunctionRef<void(Value&)> visit);

/// A name for each result and each input of the top graph that is unique in the program: its own,
/// or else `SUBGRAPH.NAME`.
IdMap<Value, std::string> uniqueNames(const Program& program);

/// The same the other way round.
using ValuesByName = std::map<std::string, Value*, std::less<>>;
ValuesByName valuesByName(const Program& program);

}  // namespace pt2opt
