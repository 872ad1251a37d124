#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "infer/probe.h"
#include "ir/program.h"

namespace pt2opt {

class MutableNode;

class SampleSpace;

/// What a call gives.
struct Derivation {
  static Derivation unknown(std::string cause) { return {Verdict::Unknown, std::move(cause)}; }

  Verdict verdict = Verdict::Known;
  /// Why it is not Known.
  std::string cause;
  std::vector<Return> returns;
  /// One per result. Strides are a guess, just as export's are.
  std::vector<Type> types;
  /// New symbols for sizes that depend on data. The program needs a range for each.
  std::vector<std::string> newSizes;
};

/// Gives the types of a call's results from those of its operands.
///
/// It runs the operator on stand-ins for the operands (probe.h). With symbolic sizes it does so at
/// several values of the symbols (samples.h, survey.h), and fits a formula to each size and stride
/// that it sees (formulas.h). Where a size depends on data, it keeps what the result's type says
/// already, or else makes a new symbol.
class TypeDeriver {
 public:
  TypeDeriver(const Program& program, Backend& backend) : program_(program), backend_(backend) {}

  /// The call's arguments have to fit its schema, and any bodies that it has need their types.
  Derivation derive(const Node& call);

  /// Whether both have the same dtype and kind of device, and sizes that are equal throughout
  /// their ranges. Strides do not count.
  bool agree(const Type& a, const Type& b);
  /// For two types that agree: whether each element lies at the same place in both.
  bool agreeInStrides(const TensorType& a, const TensorType& b);

  /// Whether the operator really gives the recorded dtypes and sizes where a dynamic size is 0
  /// or 1. False if no meta kernel tells.
  bool holdsAtSmallSizes(const Node& call);

 private:
  Derivation deriveOperator(const Node& call, const OperatorSchema& schema,
                            const ProbeOptions& options);
  bool matchesRecordAtSmallSizes(const Node& call, const OperatorSchema& schema,
                                 const ProbeOptions& options);
  bool areEqual(const ScalarType& x, const ScalarType& y);
  bool areEqual(const SymInt& x, const SymInt& y);
  std::optional<Type> numberFromData(const Literal& example, const Type& recorded);
  SampleSpace spaceOfOperands(const Node& call);
  const SymbolValues& examples();
  std::shared_ptr<const SymExpr> newSymbol(std::string_view prefix);

  const Program& program_;
  Backend& backend_;
  std::optional<SymbolValues> examples_;
  std::optional<int64_t> nextSymbol_;
  /// Caches, keyed by the operator and the types of its arguments. The layers of a model repeat the
  /// same few calls.
  std::unordered_map<std::string, Derivation> derived_;
  std::unordered_map<std::string, bool> holds_;
};

/// Gives the call's results the derived types. Results that it lacks are added, and named by
/// `nameFor`.
void applyDerivation(const Derivation& derivation, MutableNode call, Program& program,
                     FunctionRef<std::string()> nameFor);

}  // namespace pt2opt
