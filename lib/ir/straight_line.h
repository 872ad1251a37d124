#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/program.h"

/// A program as one line of calls. A region runs its body once, so its calls stand in its place.
/// Control flow stays one call.
namespace pt2opt {

/// The calls in order. A *position* is an index into them: the point before that call.
std::vector<Node*> straightLine(const Program& program);

/// Its index among the results of its call, or among the inputs of its graph.
size_t placeOf(const Value& value);

/// Follows an input of a region's body to its operand, and a result of a region to the output of
/// its body, until it reaches the value that defines them. Any other value is its own origin.
Value& originOf(Value& value);

/// Visits the origin of each value that a call of the line reads: its operands, except for a token,
/// and the inline constants that its subgraphs read.
void forEachRead(const Node& call, FunctionRef<void(Value&)> visit);

/// A name for each result and each input of the top graph that is unique in the program: its own,
/// or else `SUBGRAPH.NAME`.
IdMap<Value, std::string> uniqueNames(const Program& program);

/// The values by the names that uniqueNames() gives them.
using ValuesByName = std::map<std::string, Value*, std::less<>>;
ValuesByName valuesByName(const Program& program);

}  // namespace pt2opt
