#include "io/schema/guards.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "io/schema/call_structure.h"
#include "ir/symbolic/term.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Python expressions such as `L['x'].size()[0]`, each with the number that it reads.
using Accessors = std::vector<std::pair<std::string, SymInt>>;

/// Adds each size and stride of a tensor input, or the value of a scalar one, with the Python that
/// reads it.
void addAccessors(const Value& input, const std::string& path, Accessors& accessors) {
  if (const auto* scalar = std::get_if<ScalarType>(&input.type());
      scalar != nullptr && scalar->expr)
    accessors.emplace_back(path, SymInt{0, scalar->expr});
  const TensorType* type = input.tensorType();
  if (type == nullptr) return;
  for (size_t dim = 0; dim < type->sizes.size(); ++dim)
    accessors.emplace_back(fmt::format("{}.size()[{}]", path, dim), type->sizes[dim]);
  for (size_t dim = 0; dim < type->strides.size(); ++dim)
    accessors.emplace_back(fmt::format("{}.stride()[{}]", path, dim), type->strides[dim]);
}

/// A strict export refers to inputs by their index rather than by name. PyTorch accepts such a path
/// in the guards of any program.
std::string pathByPlace(size_t place) { return fmt::format("L['flat_args'][{}]", place); }

/// Returns the path of an input that `python` starts with, and the name that export derives from
/// it: `L['i'].rest[0]` gives `i_rest_0`. The name finds an input that pathsOfInputs() has no path
/// for, such as one in `*args` or in a container of the user's own class.
std::pair<std::string, std::string> pathAndNameAt(std::string_view python) {
  std::vector<std::string> words;
  size_t end = 1;
  while (end < python.size() && (python[end] == '[' || python[end] == '.')) {
    const bool isKey = python[end] == '[';
    const auto* last = std::ranges::find_if(python.substr(end + 1), [&](char letter) {
      return isKey ? letter == ']' : !isInWord(letter);
    });
    const auto length = static_cast<size_t>(last - python.begin()) - end - 1;
    if (last != python.end() && *last == '(') break;
    std::string word = replaceAll(lowercase(python.substr(end + 1, length)), "'", "");
    std::ranges::replace_if(word, std::not_fn(isInWord), '_');
    words.push_back(std::move(word));
    end += length + (isKey ? 2 : 1);
  }
  return {std::string(python.substr(0, end)), join(words, "_")};
}

std::map<std::string, std::string> sourcesOfSizes(const Program& program) {
  const std::vector<std::string> paths = pathsOfInputs(program);
  Accessors accessors;
  for (size_t i = 0; const Value* input : program.inputsOfKind(InputKind::User)) {
    addAccessors(*input, paths[i].empty() ? pathByPlace(i) : paths[i], accessors);
    ++i;
  }
  std::map<std::string, std::string> sources;
  for (const auto& [python, number] : accessors) {
    if (number.expr && !contains(python, ".stride()"))
      sources.emplace(number.expr->parsed().canonical, python);
  }
  return sources;
}

/// Python for `term`, if it is a size of an input, or a sum or product of such and of numbers.
std::optional<std::string> inPython(const SymTerm& term,
                                    const std::map<std::string, std::string>& sources) {
  if (const std::optional<Literal> number = evaluate(term, {})) return toString(*number);
  if (const auto source = sources.find(canonicalForm(term)); source != sources.end())
    return source->second;
  if (!term.calls("Add") && !term.calls("Mul")) return std::nullopt;
  std::vector<std::string> operands;
  for (const SymTerm& operand : term.operands) {
    const std::optional<std::string> text = inPython(operand, sources);
    if (!text) return std::nullopt;
    operands.push_back(*text);
  }
  return "(" + join(operands, term.calls("Add") ? " + " : "*") + ")";
}

/// The parser reads `a / b` as sympy does, as a product with a power. In Python it is a float.
SymTerm withTrueDivisions(SymTerm term) {
  for (SymTerm& operand : term.operands) operand = withTrueDivisions(std::move(operand));
  if (!term.calls("Mul")) return term;
  SymTerm product = term.operands.front();
  for (const SymTerm& factor : term.operands | std::views::drop(1)) {
    const bool divides = factor.calls("Pow") && factor.operands.back().text == "-1";
    product = {SymTerm::Kind::Call,
               divides ? "FloatTrueDiv" : "Mul",
               {std::move(product), divides ? factor.operands.front() : factor}};
  }
  return product;
}

/// Whether a condition on numbers holds; nothing if we cannot tell.
std::optional<bool> truthOf(std::string python) {
  // withTrueDivisions() turns a long product into a deep tree, and evaluating that recurses.
  constexpr size_t kLongest = 4096;
  if (python.size() > kLongest) return std::nullopt;
  for (const auto& [function, inSympy] : {std::pair("torch.sym_float(", "ToFloat("),
                                          {"torch.sym_max(", "Max("},
                                          {"torch.sym_min(", "Min("},
                                          {"torch._sym_sqrt(", "OpaqueUnaryFn_sqrt("},
                                          {"math.sqrt(", "OpaqueUnaryFn_sqrt("},
                                          {"math.floor(", "FloorToInt("},
                                          {"math.ceil(", "CeilToInt("},
                                          {"math.trunc(", "TruncToInt("},
                                          {"max(", "Max("},
                                          {"min(", "Min("},
                                          {"not (", "Not("}}) {
    python = replaceAll(python, function, inSympy);
  }
  // On integers these are bitwise in Python, and logical in sympy.
  if (python.find_first_of("&|") != std::string::npos) return std::nullopt;
  const std::optional<Literal> value = evaluate(withTrueDivisions(parseExpr(python).root), {});
  return value ? std::optional(toReal(*value) != 0.0) : std::nullopt;
}

/// Whether the guard is `x == x`. That is what `a == b` becomes when both sizes are one symbol, and
/// so are read from the same input.
bool comparesWithItself(const std::string& python) {
  const std::string left = python.substr(0, python.find(" == "));
  return python == left + " == " + left;
}

}  // namespace

Guards::Guards(const Program& program) : paths_(pathsOfInputs(program)) {
  const std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
  const auto accessorsAt = [&](std::string_view python) {
    const auto [path, name] = pathAndNameAt(python);
    auto place = static_cast<size_t>(std::ranges::find(paths_, path) - paths_.begin());
    for (size_t i = 0; i < inputs.size() && place == inputs.size(); ++i) {
      if (path == pathByPlace(i) || name == inputs[i]->name()) place = i;
    }
    Accessors accessors;
    if (place < inputs.size()) addAccessors(*inputs[place], path, accessors);
    return accessors;
  };
  for (const std::string& text : guardsOf(program)) {
    Guard& guard = guards_.emplace_back(Guard{text});
    std::string_view rest = text;
    for (size_t at = 0; guard.isUnderstood && (at = rest.find("L[")) != std::string_view::npos;) {
      const Accessors accessors = accessorsAt(rest.substr(at));
      const auto accessor = std::ranges::find_if(
          accessors, [&](const auto& known) { return rest.substr(at).starts_with(known.first); });
      guard.isUnderstood = accessor != accessors.end();
      if (!guard.isUnderstood) break;
      guard.pieces.push_back({std::string(rest.substr(0, at)), accessor->second});
      rest.remove_prefix(at + accessor->first.size());
    }
    guard.pieces.push_back({std::string(rest)});
  }
}

std::optional<std::string> Guards::spell(const Guard& guard, const SymbolValues& fixed,
                                         const Sources& sources) {
  std::string python;
  for (const Piece& piece : guard.pieces) {
    python += piece.text;
    if (!piece.number) continue;
    const SymInt& number = *piece.number;
    const std::optional<std::string> text =
        number.expr ? inPython(number.expr->substituted(fixed).parsed().root, sources)
                    : std::to_string(number.value);
    if (!text) return std::nullopt;
    python += *text;
  }
  return guard.isUnderstood ? std::optional(python) : std::nullopt;
}

std::string Guards::firstBrokenBy(const SymbolValues& symbols) const {
  for (const Guard& guard : guards_) {
    const std::optional<std::string> onNumbers = spell(guard, symbols, {});
    if (onNumbers && truthOf(*onNumbers) == false) return guard.text;
  }
  return "";
}

Guards::Rewritten Guards::rewrittenFor(const Program& edited, const SymbolValues& fixed) const {
  const Sources sources = sourcesOfSizes(edited);
  const bool hasSamePaths = pathsOfInputs(edited) == paths_;
  Rewritten rewritten;
  for (const Guard& guard : guards_) {
    const std::optional<std::string> onNumbers = spell(guard, fixed, {});
    if (onNumbers && truthOf(*onNumbers) == true) continue;
    std::optional<std::string> python = spell(guard, fixed, sources);
    // While the inputs keep their paths the old text is still valid, so it serves wherever there is
    // nothing to substitute or no way to rewrite it.
    if (hasSamePaths && (!python || fixed.empty())) python = guard.text;
    if (python && comparesWithItself(*python)) continue;
    if (python) rewritten.kept.push_back(*python);
    if (!python) rewritten.lost.push_back(guard.text);
    if (python && (onNumbers || !guard.isUnderstood)) rewritten.undecided.push_back(guard.text);
  }
  return rewritten;
}

}  // namespace pt2opt
