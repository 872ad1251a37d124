#include "match/overloads.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "eval/python_math.h"
#include "support/text.h"

namespace pt2opt::match {
namespace {

using Parameter = OperatorSchema::Parameter;

/// Assigns the line's arguments to the schema's parameters. Throws if they do not fit.
Line::Overload bind(const std::string& op, const OperatorSchema& schema, const Line& line,
                    Side side) {
  const std::vector<Parameter>& parameters = schema.parameters;
  const auto misfit = [&](const std::string& cause) {
    return inputError(op + " " + cause, "it is " + schema.signature);
  };
  Line::Overload overload{op, &schema, std::vector<std::optional<size_t>>(parameters.size())};
  for (size_t i = 0; i < line.arguments.size(); ++i) {
    const std::string& keyword = line.keywords[i];
    const size_t place =
        keyword.empty()
            ? i
            : std::ranges::find(parameters, keyword, &Parameter::name) - parameters.begin();
    if (place >= parameters.size())
      throw misfit(keyword.empty() ? "is given too many arguments"
                                   : fmt::format("has no argument '{}'", keyword));
    if (keyword.empty() && parameters[place].isKeywordOnly)
      throw misfit(fmt::format("needs '{}' as a keyword", parameters[place].name));
    if (std::exchange(overload.argumentFor[place], i))
      throw misfit(fmt::format("is given '{}' twice", parameters[place].name));
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool mayBeAbsent =
        parameters[i].hasDefault || (line.takesAnyRest && !parameters[i].isWritten);
    if (!overload.argumentFor[i] && !mayBeAbsent)
      throw misfit(fmt::format("lacks its argument '{}'", parameters[i].name));
    if (parameters[i].isWritten && side == Side::Replacement) {
      throw inputError(op + " writes to an argument, which a replacement may not",
                       "use the form of the operator that returns a new tensor");
    }
  }
  if (line.results.size() != schema.returns.size()) {
    throw misfit(fmt::format("has {}, not {}", counted(schema.returns.size(), "result"),
                             line.results.size()));
  }
  return overload;
}

std::string familyOf(const std::string& op) { return op.substr(0, op.find('.', op.find('.') + 1)); }

Error unknownOperator(const std::string& name, const std::vector<std::string>& operators) {
  std::set<std::string> families;
  std::vector<std::string> siblings;
  for (const std::string& op : operators) {
    families.insert(familyOf(op));
    if (familyOf(op) == familyOf(name)) siblings.push_back(op);
  }
  const std::vector<std::string> near =
      siblings.empty() ? nearest(familyOf(name), {families.begin(), families.end()}, 1) : siblings;
  return inputError("there is no operator " + name, !near.empty() ? suggest(name, near)
                                                    : name.starts_with("aten.")
                                                        ? ""
                                                        : "load its library with --load-ops");
}

}  // namespace

std::vector<Line::Overload> overloadsFor(const std::string& name, const Line& line, Side side,
                                         Backend& backend,
                                         FunctionRef<const std::vector<std::string>&()> operators) {
  if (isPythonMath(name)) return {{name}};
  const bool namesOverload = name != familyOf(name);
  const std::string exact = namesOverload ? name : name + ".default";
  if (const OperatorSchema* schema = backend.schema(exact))
    return {bind(exact, *schema, line, side)};

  std::vector<Line::Overload> fitting;
  std::optional<Error> misfit;
  for (const std::string& op : operators()) {
    const OperatorSchema* schema = op.starts_with(name + ".") ? backend.schema(op) : nullptr;
    try {
      if (schema != nullptr) fitting.push_back(bind(op, *schema, line, side));
    } catch (const Error& error) {
      if (!misfit || op.ends_with(".Tensor")) misfit = error;
    }
  }
  std::ranges::stable_sort(fitting, std::greater(), [](const Line::Overload& overload) {
    return std::ranges::count_if(overload.schema->parameters, &Parameter::isTensor);
  });
  if (!fitting.empty()) return fitting;
  if (misfit) throw Error(*misfit);
  // A program may call an operator that LibTorch lacks, so a pattern may look for one.
  if (side == Side::Pattern && !name.starts_with("aten.")) return {{exact}};
  throw unknownOperator(name, operators());
}

}  // namespace pt2opt::match
