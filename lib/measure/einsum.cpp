#include "measure/einsum.h"

#include <algorithm>
#include <map>

#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The size for each label of an operand. A label is a letter, or a negative number for a dimension
/// under the dots. Sizes of 1 only broadcast, so they are left out.
using Term = std::map<int64_t, int64_t>;

Term termOf(std::string_view labels, const Dims& sizes) {
  const int64_t underDots = std::ssize(sizes) - (std::ssize(labels) - 1);
  Dims expanded;
  for (const char letter : labels) {
    for (int64_t left = underDots; letter == '.' && left > 0; --left) expanded.push_back(-left);
    if (letter != '.') expanded.push_back(letter);
  }
  Term term;
  for (size_t dim = 0; dim < std::min(sizes.size(), expanded.size()); ++dim) {
    if (sizes[dim] != 1) term[expanded[dim]] = sizes[dim];
  }
  return term;
}

/// Replaces `a` by its product with `b`, and returns the multiplications. `isNeeded` says whether a
/// label is in the result or in an operand that is still to come.
template <class IsNeeded>
int64_t contract(Term& a, const Term& b, const IsNeeded& isNeeded) {
  Term all = a;
  all.insert(b.begin(), b.end());
  int64_t count = 1;
  bool isMatrixProduct = false;
  for (const auto& [label, size] : all) {
    // A label that just one of the two has is summed away first.
    const bool isContracted = !isNeeded(label) && a.contains(label) && b.contains(label);
    isMatrixProduct |= isContracted;
    if (isContracted || isNeeded(label)) count = saturatingMultiply(count, size);
  }
  std::erase_if(all, [&](const auto& entry) { return !isNeeded(entry.first); });
  a = std::move(all);
  return isMatrixProduct ? count : 0;
}

}  // namespace

int64_t multiplicationsOfEinsum(std::string_view equation, const std::vector<Dims>& operands,
                                const Dims& path) {
  const std::string text = replaceAll(replaceAll(equation, " ", ""), "...", ".");
  const size_t arrow = text.find("->");
  const std::string_view left = std::string_view(text).substr(0, arrow);
  const auto isInResult = [&](int64_t label) {
    const char letter = label < 0 ? '.' : static_cast<char>(label);
    // Without an arrow, the result has the dots and the letters that come only once.
    return arrow != std::string::npos ? text.find(letter, arrow) != std::string::npos
                                      : label < 0 || std::ranges::count(left, letter) == 1;
  };
  std::vector<Term> terms;
  for (const std::string_view labels : split(left, ',')) {
    if (terms.size() == operands.size()) return 0;
    terms.push_back(termOf(labels, operands[terms.size()]));
  }

  int64_t count = 0;
  for (size_t step = 0; terms.size() > 1; step += 2) {
    const bool isListed = step + 1 < path.size();
    const int64_t first = isListed ? std::min(path[step], path[step + 1]) : 0;
    const int64_t second = isListed ? std::max(path[step], path[step + 1]) : 1;
    if (first < 0 || first == second || second >= std::ssize(terms)) return 0;
    Term a = std::move(terms[first]);
    const Term b = std::move(terms[second]);
    terms.erase(terms.begin() + second);
    terms.erase(terms.begin() + first);
    const auto isNeeded = [&](int64_t label) {
      return isInResult(label) ||
             std::ranges::any_of(terms, [&](const Term& term) { return term.contains(label); });
    };
    count = saturatingAdd(count, contract(a, b, isNeeded));
    terms.insert(isListed ? terms.end() : terms.begin(), std::move(a));
  }
  return count;
}

}  // namespace pt2opt
