#include "formats/numpy/npy.h"

#include "core/numeric/convert.h"
#include "formats/array_file.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using namespace std::string_literals;

Tensor read_bytes(std::string_view bytes) {
  const TemporaryFolder folder;
  return open_array_file(folder.write("array.npy", bytes)).front().read();
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& elements,
                const std::string& fortran_order = "False") {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + fortran_order +
                             ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

TEST(Npy, ReadsWhatItWrites) {
  using enum ElementType;
  const TemporaryFolder folder;
  Random random(1);
  for (const ElementType type : {kBool, kInt8, kUint16, kInt64, kFloat16, kFloat32, kFloat64}) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 4}}) {
      const Tensor tensor = convert(random.tensor(shape, -100, 100), type);
      write_npy(folder.path("a.npy"), tensor);
      EXPECT_TRUE(is_close(parse_npy(folder.read("a.npy")), tensor, 0));
      EXPECT_EQ((folder.read("a.npy").size() - tensor.byte_size()) % 64, 0);
    }
  }
}

TEST(Npy, ReadsOtherOrders) {
  EXPECT_EQ(to_integers(read_bytes(npy("'>i2'", "(2,)", "\1\2\xff\xfe"))),
            (std::vector<int64_t>{258, -2}));
  EXPECT_EQ(to_integers(read_bytes(npy("'|u1'", "(2, 3)", "\1\4\2\5\3\6", "True"))),
            (std::vector<int64_t>{1, 2, 3, 4, 5, 6}));
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string whole = npy("'<i2'", "(2,)", "abcd");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile,
                           "array.npy: ", [&] { read_bytes(whole.substr(0, size)); }));
  }
}

TEST(Npy, SaysWhatIsWrong) {
  const auto refuses = [](ErrorKind kind, std::string_view cause, const std::string& bytes) {
    return fails_with(kind, cause, [&] { read_bytes(bytes); });
  };
  using enum ErrorKind;
  EXPECT_TRUE(refuses(kInvalidFile, "U+110000", npy("'>U1'", "()", "\0\x11\0\0"s)));
  EXPECT_TRUE(refuses(kInvalidFile, "the file holds 1", npy("'|S1'", "(1000000000000,)", "a")));
  EXPECT_TRUE(refuses(kUnsupported, "'<U0'", npy("'<U0'", "(1000000000000,)", "")));
  EXPECT_TRUE(refuses(kInvalidFile, "negative", npy("'<f4'", "(-1,)", "")));
  EXPECT_TRUE(refuses(kInvalidFile, "the file holds 1", npy("'<f4'", "(1000000000000,)", "a")));
  EXPECT_TRUE(refuses(kInvalidFile, "header is damaged", npy("'<f4'", "(a,)", "")));
  EXPECT_TRUE(refuses(kUnsupported, "'|O'", npy("'|O'", "()", "")));
  EXPECT_TRUE(refuses(kUnsupported, "records", npy("[('a', '<f4')]", "()", "")));
}

/// What numpy.savez_compressed writes for x = numpy.arange(40, dtype="u1") ** 2 % 7.
std::string compressed_archive() {
  constexpr std::string_view kHex =
      "504b03042d000000080000002100c0d149a6ffffffffffffffff05001400782e6e707901001000a800000000"
      "00000066000000000000009bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a05e536aa8aea3a09e965f5452"
      "9498179f5f94920a12774bcc294e058a17672416a402f91a26063a9a3a0ab50ae4032e0646162626164638c5"
      "c0cacac0c2ccc2ccc8c8ccc0c4ccc6c2c0c4c6cac4cacc0c00504b01022d032d000000080000002100c0d149"
      "a666000000a8000000050000000000000000000000800100000000782e6e7079504b05060000000001000100"
      "330000009d0000000000";
  std::string bytes;
  for (size_t i = 0; i < kHex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(kHex.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

TEST(Npz, DamageIsRefusedOrHarmless) {
  const std::string whole = compressed_archive();
  const auto read = [](const std::string& bytes) { return parse_npz(bytes).front().read(); };
  const Tensor original = read(whole);
  ASSERT_EQ(original.shape(), Shape{40});
  for (int i = 0; i < 40; ++i) EXPECT_EQ(original.values<uint8_t>()[i], i * i % 256 % 7);

  for (size_t place = 0; place < whole.size(); ++place) {
    EXPECT_TRUE(
        fails_with(ErrorKind::kInvalidFile, "cut short", [&] { read(whole.substr(0, place)); }));
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = whole;
      damaged[place] = static_cast<char>(damaged[place] ^ 1 << bit);
      try {
        EXPECT_TRUE(is_close(read(damaged), original, 0)) << place;
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::kRuntime) << error.what();
      }
    }
  }
}

TEST(Npz, AClaimedSizeIsCheckedBeforeItIsAllocated) {
  std::string bytes = compressed_archive();
  // The highest byte of the size in the directory.
  bytes[bytes.find("PK\1\2") + 27] = 0x7F;
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidFile, "which its 102 cannot hold",
                         [&] { parse_npz(bytes).front().read(); }));
}

}  // namespace
}  // namespace pellucid::test
