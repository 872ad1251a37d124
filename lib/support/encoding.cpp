#include "support/encoding.h"

#include <simdutf.h>

#include "support/error.h"

namespace pt2opt {
namespace {

std::string fromUtf16(std::string_view bytes, bool isBigEndian) {
  const auto* units = reinterpret_cast<const char16_t*>(bytes.data());
  const size_t count = bytes.size() / 2;
  std::string text(3 * count, '\0');
  text.resize(isBigEndian
                  ? simdutf::convert_utf16be_to_utf8_with_replacement(units, count, text.data())
                  : simdutf::convert_utf16le_to_utf8_with_replacement(units, count, text.data()));
  return text;
}

}  // namespace

std::string decodeByMark(std::string saved) {
  const simdutf::encoding_type mark = simdutf::BOM::check_bom(saved.data(), saved.size());
  if (mark == simdutf::UTF16_LE || mark == simdutf::UTF16_BE)
    saved = fromUtf16(saved, mark == simdutf::UTF16_BE);
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  size_t marks = 0;
  while (std::string_view(saved).substr(marks).starts_with(kMark)) marks += kMark.size();
  saved.erase(0, marks);
  return saved;
}

std::string toUtf8(std::string saved) {
  std::string text = decodeByMark(std::move(saved));
  if (std::string_view(text).substr(0, 4).find('\0') != std::string_view::npos)
    throw inputError(std::string("is ") + kUnmarkedEncoding, "save it as UTF-8");
  return text;
}

std::string fromLatin1(std::string_view bytes) {
  std::string text(simdutf::utf8_length_from_latin1(bytes.data(), bytes.size()), '\0');
  text.resize(simdutf::convert_latin1_to_utf8(bytes.data(), bytes.size(), text.data()));
  return text;
}

std::string fromZipName(std::string bytes) {
  if (simdutf::validate_utf8(bytes.data(), bytes.size())) return bytes;
  constexpr std::u16string_view kUpperHalf =
      u"ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒ"
      u"áíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
      u"└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"
      u"αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0";
  std::u16string wide;
  for (const unsigned char byte : bytes) wide += byte < 128 ? byte : kUpperHalf[byte - 128];
  std::string text(simdutf::utf8_length_from_utf16(wide.data(), wide.size()), '\0');
  text.resize(simdutf::convert_utf16_to_utf8(wide.data(), wide.size(), text.data()));
  return text;
}

std::string toBase64(std::string_view bytes) {
  std::string text(simdutf::base64_length_from_binary(bytes.size()), '\0');
  simdutf::binary_to_base64(bytes.data(), bytes.size(), text.data());
  return text;
}

std::string fromBase64(std::string_view text) {
  std::string bytes(simdutf::maximal_binary_length_from_base64(text.data(), text.size()), '\0');
  const simdutf::result decoded = simdutf::base64_to_binary(text.data(), text.size(), bytes.data());
  if (decoded.error != simdutf::SUCCESS) throw inputError("is not base64");
  bytes.resize(decoded.count);
  return bytes;
}

}  // namespace pt2opt
