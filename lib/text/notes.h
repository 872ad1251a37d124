#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

/// A *note* is JSON at the end of a text, with what PyTorch needs and people do not read.
///
/// A call's line ends in a *tag*, which names its note. The tag is also the fingerprint of the
/// line, and the note has the fingerprint of the call's operands. If both still match, nobody has
/// touched the call, and it is taken as it is. So a program comes back whole even if LibTorch does
/// not know its operators, and without the time that it takes to load LibTorch.
namespace pt2opt::text {

/// A checksum of `piece` that ignores blanks and line ends. It continues the checksum `before`.
uint32_t fingerprintOf(std::string_view piece, uint32_t before = 0);
/// Continues the fingerprint `before` over another fingerprint.
uint32_t fingerprintWith(uint32_t before, uint32_t other);
/// A fingerprint of the declarations of all values that the call reads, and that its subgraphs take
/// and return. `declarationOf` gives the fingerprint of one declaration.
uint32_t fingerprintOfOperands(const Node& call, FunctionRef<uint32_t(const Value&)> declarationOf);

/// The names that a line's positional arguments get, from the `operator` line.
using ParameterNames = std::vector<std::string>;

/// Whether the argument at `index` has to be written with its keyword, given that none before it
/// is. The first call of an operator to reach a position adds its name for that position to
/// `names`.
bool needsKeyword(const NamedArgument& named, size_t index, ParameterNames& names);

/// The note for a call: its name, metadata and passthrough. With `describesArguments`, it also has
/// the names of the arguments and how they are passed.
std::string noteOn(const Node& call, bool describesArguments);
/// Gives a call what its note says. The part on arguments applies only if the line is intact.
void applyNote(std::string_view note, Node& call, bool isIntact);

/// What a subgraph has besides its inputs, calls and outputs; empty if that is the usual.
Passthrough noteOn(const Graph& graph, const Program& program);
void applyNote(const Passthrough& note, Graph& graph, const Program& program);

/// PyTorch's JSON of the program without what the lines of the text say.
std::string noteOn(const Program& program);
/// The program that such a note describes. Without one, it is as today's PyTorch would export it.
Program programFrom(std::string_view note);

/// Whether a `range` line says all there is to say about the range. Others go in the program's
/// note.
bool isUsual(const Range& range, const Origin& origin);

}  // namespace pt2opt::text
