#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace pt2opt {

/// Whose fault a failure is. The command line maps each kind to an exit status.
enum class ErrorKind {
  Usage,
  Input,
  Io,
  Internal,
  /// Two things that should give the same results do not.
  Differs,
};

/// A failure to show to a person: one line for the cause and, at most, one for the way out.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& cause, std::string hint = {})
      : std::runtime_error(withoutNul(cause)), kind_(kind), hint_(std::move(hint)) {}

  ErrorKind kind() const { return kind_; }
  const std::string& hint() const { return hint_; }

  /// The same error, with `place` (a file, a node, a pass) in front of its cause.
  Error within(std::string_view place) const {
    const std::string prefix = std::string(place) + ":";
    return std::string_view(what()).starts_with(prefix)
               ? *this
               : Error(kind_, prefix + " " + what(), hint_);
  }

 private:
  /// what() would end at a NUL, which a name from a file may hold.
  static std::string withoutNul(std::string text) {
    for (size_t at = 0; (at = text.find('\0', at)) != std::string::npos;)
      text.replace(at, 1, "\\x00");
    return text;
  }

  ErrorKind kind_;
  std::string hint_;
};

inline Error usageError(const std::string& cause, std::string hint = {}) {
  return {ErrorKind::Usage, cause, std::move(hint)};
}

inline Error inputError(const std::string& cause, std::string hint = {}) {
  return {ErrorKind::Input, cause, std::move(hint)};
}

inline Error internalError(const std::string& cause) {
  return {ErrorKind::Internal, cause, "this is a bug in pt2opt; please report it"};
}

/// Runs `work`, and names `place` in any Error that it throws.
template <class Work>
decltype(auto) within(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace pt2opt
