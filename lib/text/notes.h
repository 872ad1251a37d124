#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

/// What PyTorch needs and people do not read. It stands as JSON at the end of the text.
///
/// A call's line ends in a tag, which leads to its note. The tag is also the fingerprint of the
/// line, and the note has that of the call's operands. If both still match, nobody has touched the
/// call, and it is taken as it is. So a program comes back whole even if LibTorch does not know its
/// operators, and without the time that it takes to load LibTorch.
namespace pt2opt::text {

/// It ignores blanks and line ends.
uint32_t fingerprintOf(std::string_view piece, uint32_t before = 0);
uint32_t fingerprintWith(uint32_t before, uint32_t other);
/// Of the declarations of all that the call reads, and that its subgraphs take and return.
uint32_t fingerprintOfOperands(const Node& call, FunctionRef<uint32_t(const Value&)> declarationOf);

/// The names that a line's positional arguments get, from the `operator` line.
using ParameterNames = std::vector<std::string>;

/// Whether the argument at `index` has to show its name, if none before it does. Adds to `names`
/// what they lack.
bool needsKeyword(const NamedArgument& named, size_t index, ParameterNames& names);

/// With `describesArguments`, it has the names of the arguments and how they are passed.
std::string noteOn(const Node& call, bool describesArguments);
void applyNote(std::string_view note, Node& call, bool isIntact);

/// What a subgraph has besides its inputs, calls and outputs; empty if that is the usual.
Passthrough noteOn(const Graph& graph, const Program& program);
void applyNote(const Passthrough& note, Graph& graph, const Program& program);

/// PyTorch's JSON of the program without what the lines of the text say.
std::string noteOn(const Program& program);
/// The program that such a note describes. Without one, it is as today's PyTorch would export it.
Program programFrom(std::string_view note);

/// Whether a `range` line can say all that there is to the range.
bool isUsual(const Range& range, const Origin& origin);

}  // namespace pt2opt::text
