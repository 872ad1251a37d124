#pragma once

#include <optional>
#include <string>

#include "eval/backend.h"
#include "ir/program.h"

/// Checks a call against its operator's schema, by the rules that PyTorch applies when it runs it.
namespace pt2opt {

struct ArgumentFault {
  /// The argument that is to blame; nothing if it is the call as a whole.
  std::optional<size_t> index;
  std::string cause;
  std::string hint;
};

/// The first way in which the call does not fit the schema; nothing if it fits.
std::optional<ArgumentFault> faultIn(const Node& call, const OperatorSchema& schema);

/// Gives each positional argument without a name that of its parameter, and each empty list the
/// kind of its parameter.
void bindArguments(Node& call, const OperatorSchema& schema);

/// How a program of this origin says that an argument is passed. Older schemas do not say.
std::optional<NamedArgument::Passed> usuallyPassed(bool byKeyword, const Origin& origin);

/// What a file calls a list that has these items.
List::Of kindOfList(const List& list);

/// Calls each list in `argument` by a kind that fits its items. False if a file has no such kind.
bool classify(Argument& argument);
/// The same for all arguments of a call.
std::optional<ArgumentFault> classifyLists(Node& call);

/// Only a program in training form may call an operator that declares a write.
std::optional<ArgumentFault> faultInDialect(const Node& call, const OperatorSchema& schema,
                                            const Origin& origin);

/// For a call whose operator is unknown or does not fit: "did you mean 'aten.add.Tensor'?". Empty
/// if no other operator comes to mind.
std::string suggestOperator(const Node& call, Backend& backend);

}  // namespace pt2opt
