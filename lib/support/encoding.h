#pragma once

#include <string>
#include <string_view>

namespace pt2opt {

/// Text as an editor or a shell may have saved it, as plain UTF-8. Only a byte order mark can say
/// that it is UTF-16. Throws an input error for text with a NUL in its first letter even so.
std::string toUtf8(std::string saved);
/// The same without the error, for bytes that may be no text at all.
std::string decodeByMark(std::string saved);

inline constexpr const char* kUnmarkedEncoding =
    "text in UTF-32, or in UTF-16 without a byte order mark";

std::string fromLatin1(std::string_view bytes);
/// The name of a zip entry that does not claim to be UTF-8. By the standard it is in code page 437,
/// as on Windows, but `zip` on Linux and macOS writes UTF-8 without saying so.
std::string fromZipName(std::string bytes);

std::string toBase64(std::string_view bytes);
/// Ignores white space, and throws an input error for anything else that is not base64.
std::string fromBase64(std::string_view text);

}  // namespace pt2opt
