#include <limits>
#include <vector>

#include <gtest/gtest.h>

#include "core/json_writer.h"
#include "core/utf8.h"

namespace pellucid::test {
namespace {

template <typename T>
std::string json_of(T value) {
  std::string text;
  JsonWriter(text).value(value);
  return text;
}

TEST(Utf8, DecodesEachLength) {
  std::string_view text = "aé€😀";
  for (const char32_t code : {U'a', U'é', U'€', U'😀'}) {
    const Utf8Character character = take_character(text);
    EXPECT_TRUE(character.valid);
    EXPECT_EQ(uint32_t{character.code}, uint32_t{code});
  }
  EXPECT_TRUE(text.empty());
}

TEST(Utf8, TakesOneByteOfAMalformedSequence) {
  // A stray tail, cut short, interrupted, overlong twice, a surrogate, too large, no lead byte.
  for (std::string_view text : {"\x80", "\xe2\x82", "\xc3z", "\xc0\xaf", "\xe0\x9f\xbf",
                                "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"}) {
    const Utf8Character character = take_character(text);
    EXPECT_FALSE(character.valid);
    EXPECT_EQ(character.bytes.size(), 1);
  }
}

TEST(Utf8, EncodesCharactersAlone) {
  std::string text;
  for (const char32_t code : {U'a', U'é', U'€', U'😀'}) EXPECT_TRUE(append_character(text, code));
  for (const char32_t code : {0xD800U, 0x110000U, ~0U}) EXPECT_FALSE(append_character(text, code));
  EXPECT_EQ(text, "aé€😀");
}

TEST(JsonWriter, EscapesText) {
  EXPECT_EQ(json_of("a\"b\\c"), R"("a\"b\\c")");
  EXPECT_EQ(json_of(std::string_view("\n\0\x1b", 3)), R"("\n\u0000\u001B")");
  EXPECT_EQ(json_of("é\xff\x7f\xe2\x80\xa8"), "\"é\uFFFD\\u007F\\u2028\"");
}

TEST(JsonWriter, WritesNumbersExactly) {
  EXPECT_EQ(json_of(true), "true");
  EXPECT_EQ(json_of(UINT64_MAX), "18446744073709551615");
  EXPECT_EQ(json_of(0.1F), "0.1");
  EXPECT_EQ(json_of(0.1 + 0.2), "0.30000000000000004");
  EXPECT_EQ(json_of(std::numeric_limits<float>::quiet_NaN()), R"("NaN")");
  EXPECT_EQ(json_of(-std::numeric_limits<double>::infinity()), R"("-Infinity")");
}

TEST(JsonWriter, WritesThousandths) {
  std::string text;
  JsonWriter json(text);
  json.array(std::vector{0, 7, -7, 1234050}, [&](int count) { json.thousandths(count); });
  EXPECT_EQ(text, "[0.000,0.007,-0.007,1234.050]");
}

TEST(JsonWriter, IndentsTheOuterLevels) {
  std::string text;
  JsonWriter json(text, 1);
  json.object([&] {
    json.key("none").array(std::vector<int>{});
    json.key("inner").object([&] {
      json.key("a").array(std::vector{1, 2});
      json.key("b").null();
    });
    json.key("last").value(3);
  });
  EXPECT_EQ(text, "{\n  \"none\": [],\n  \"inner\": {\"a\":[1,2],\"b\":null},\n  \"last\": 3\n}");
}

}  // namespace
}  // namespace pellucid::test
