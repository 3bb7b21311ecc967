#include "formats/npy.h"

#include "core/convert.h"
#include "support/temporary_folder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using namespace std::string_literals;

Tensor read_bytes(std::string_view bytes) {
  const TemporaryFolder folder;
  return read_npy(folder.write("array.npy", bytes));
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
      EXPECT_TRUE(is_close(read_npy(folder.path("a.npy")), tensor, 0));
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
  EXPECT_TRUE(refuses(kInvalidFile, ".npz", "PK\3\4"));
  EXPECT_TRUE(refuses(kInvalidFile, "negative", npy("'<f4'", "(-1,)", "")));
  EXPECT_TRUE(refuses(kInvalidFile, "the file holds 1", npy("'<f4'", "(1000000000000,)", "a")));
  EXPECT_TRUE(refuses(kInvalidFile, "header is damaged", npy("'<f4'", "(a,)", "")));
  EXPECT_TRUE(refuses(kUnsupported, "'|O'", npy("'|O'", "()", "")));
  EXPECT_TRUE(refuses(kUnsupported, "records", npy("[('a', '<f4')]", "()", "")));
}

}  // namespace
}  // namespace pellucid::test
