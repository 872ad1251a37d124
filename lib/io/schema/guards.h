#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// A program's `guards_code`, read so that it can follow an edit of the inputs.
///
/// A guard is a Python condition on the sizes of inputs, such as `L['x'].size()[0] % 2 == 0`.
/// Export has traced the one path through the model on which it holds. It is never run as Python:
/// each size in it is looked up in the types of the inputs, and the rest is read as arithmetic.
class Guards {
 public:
  struct Rewritten {
    /// What PyTorch has to go on checking.
    std::vector<std::string> kept;
    /// Those of them that may be false for all inputs, as we could not work them out.
    std::vector<std::string> undecided;
    /// They speak of a size that no input has any more, or of one that we cannot place.
    std::vector<std::string> lost;
  };

  explicit Guards(const Program& program);

  /// The first that is false when the symbols have these values; empty if none.
  std::string firstBrokenBy(const SymbolValues& symbols) const;

  /// The guards for `edited`, in which the symbols `fixed` have become numbers.
  Rewritten rewrittenFor(const Program& edited, const SymbolValues& fixed) const;

 private:
  /// Plain text, and then perhaps a size or stride of an input.
  struct Piece {
    std::string text;
    std::optional<SymInt> number;
  };

  struct Guard {
    std::string text;
    std::vector<Piece> pieces;
    /// False if it refers to an input in a way that we do not know.
    bool isUnderstood = true;
  };

  /// The Python that reads each size of an input, by the canonical form of that size.
  using Sources = std::map<std::string, std::string>;

  /// Nothing if a size in it is neither fixed nor among the sources.
  static std::optional<std::string> spell(const Guard& guard, const SymbolValues& fixed,
                                          const Sources& sources);

  std::vector<Guard> guards_;
  std::vector<std::string> paths_;
};

}  // namespace pt2opt
