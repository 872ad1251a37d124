#pragma once

#include <optional>
#include <string>

#include "eval/backend.h"
#include "ir/program.h"

/// Checks a call against its operator's schema, by the rules that PyTorch applies when it runs it.
namespace pt2opt {

class MutableNode;

struct ArgumentFault {
  /// The argument that is to blame; nothing if it is the call as a whole.
  std::optional<size_t> index;
  std::string cause;
  std::string hint;
};

/// For a call that a pass has made, which is the fault of the pass and not of its input.
inline Error wrongCall(const ArgumentFault& fault) {
  return {ErrorKind::Internal, "it makes a wrong call: " + fault.cause, fault.hint};
}

/// The first way in which the call does not fit the schema; nothing if it fits.
std::optional<ArgumentFault> faultIn(const Node& call, const OperatorSchema& schema);

/// Gives each positional argument without a name that of its parameter, and each empty list the
/// kind of its parameter.
void bindArguments(MutableNode call, const OperatorSchema& schema);

/// What a program of this origin records of how an argument is passed. Nothing for schemas from
/// before PyTorch 2.7, which do not record it.
std::optional<NamedArgument::Passed> usuallyPassed(bool byKeyword, const Origin& origin);

/// The kind under which a file would hold a list with these items.
List::Of kindOfList(const List& list);

/// Gives each list in `argument` a kind that fits its items. Returns false if files have no such
/// kind.
bool classify(Argument& argument);
/// Runs classify() on all arguments of a call, and returns the first failure.
std::optional<ArgumentFault> classifyLists(MutableNode call);

/// A fault if the operator declares a write, which only a program in training form may have.
std::optional<ArgumentFault> faultInDialect(const Node& call, const OperatorSchema& schema,
                                            const Origin& origin);

/// For a call whose operator is unknown or does not fit: "did you mean 'aten.add.Tensor'?". Empty
/// if no other operator comes to mind.
std::string suggestOperator(const Node& call, Backend& backend);

}  // namespace pt2opt
