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
    /// The kept guards that we could not evaluate, and that may now be false for all inputs.
    std::vector<std::string> undecided;
    /// The guards that had to be dropped, because they refer to a size that no input has any more,
    /// or to an input in a way that we do not understand.
    std::vector<std::string> lost;
  };

  explicit Guards(const Program& program);

  /// The first guard that is false when the symbols have these values; empty if there is none.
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

  /// The guard as Python, with the `fixed` symbols as numbers and all other sizes read from
  /// `sources`. Nothing if a size is neither, or if the guard is not understood.
  static std::optional<std::string> spell(const Guard& guard, const SymbolValues& fixed,
                                          const Sources& sources);

  std::vector<Guard> guards_;
  std::vector<std::string> paths_;
};

}  // namespace pt2opt
