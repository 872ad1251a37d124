#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/program.h"
#include "text/cursor.h"

/// Names, literals and operators. For each, a `spell` function writes it and a `take` function
/// reads it.
namespace pt2opt::text {

/// Whether it is letters, digits and underscores, and starts with no digit.
bool isIdentifier(std::string_view word);

/// The name of a value: bare, or as `%"any text"` if it could be taken for something else.
std::string spellName(std::string_view name);
std::string takeName(Cursor& cursor);
/// The same for the name of a parameter or of a subgraph, for which any identifier will do.
std::string spellLabel(std::string_view label);
std::string takeLabel(Cursor& cursor);
/// An FQN or a symbol: bare if it is words and dots, else a string.
std::string spellPath(std::string_view path);
std::string takePath(Cursor& cursor);

std::string spell(const Literal& literal);
/// Reads a literal. If none stands there, it returns nothing, with the cursor where it was.
std::optional<Literal> takeLiteral(Cursor& cursor);
int64_t takeInteger(Cursor& cursor);
/// What a word such as "None", "float32" or "cpu" stands for.
std::optional<Literal> literalNamed(std::string_view word);
std::vector<std::string> dtypeNames();

/// The shortest spelling of a call's target that takeTarget() gives back.
std::string spellTarget(const Node& call, const Program& program);
std::string takeTarget(Cursor& cursor, const Program& program);

/// ` with {...}` for members of PyTorch's JSON that the text has no words for; empty without any.
std::string spellExtras(const Passthrough& members);
Passthrough takeExtras(Cursor& cursor);

}  // namespace pt2opt::text
