#include <gmock/gmock.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "examples/fashion_mnist/dataset.h"
#include "examples/fashion_mnist/progress_bar.h"

namespace fashion_mnist {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

constexpr int kPixels = kSide * kSide;

class Dataset : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    write(images(), {0x803, 2, kSide, kSide}, std::string(kPixels, 'a') + std::string(kPixels, 'b'));
    write(labels(), {0x801, 2}, "\3\7");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string images() const { return folder_ + "/train-images-idx3-ubyte.gz"; }
  std::string labels() const { return folder_ + "/train-labels-idx1-ubyte.gz"; }
  Examples read() const { return read_examples(folder_, "train"); }

  static void write(const std::string& path, std::initializer_list<std::uint32_t> header, const std::string& data) {
    gzFile file = gzopen(path.c_str(), "wb");
    for (const std::uint32_t word : header) {
      for (const int shift : {24, 16, 8, 0}) gzputc(file, static_cast<int>(word >> shift & 255));
    }
    gzfwrite(data.data(), 1, data.size(), file);
    gzclose(file);
  }

  void expect_refusal(const std::string& path, const std::string& words) const {
    EXPECT_THAT([&] { read(); }, testing::ThrowsMessage<std::runtime_error>(AllOf(HasSubstr(path), HasSubstr(words))));
  }

  std::string folder_ = testing::TempDir() + "fashion-XXXXXX";
};

TEST_F(Dataset, SelectsImagesWithTheirLabels) {
  const Examples chosen = read().select(std::vector<std::int64_t>{1, 1, 0});
  EXPECT_THAT(chosen.labels.to_vector<std::uint8_t>(), ElementsAre(7, 7, 3));
  EXPECT_EQ(std::string(static_cast<const char*>(chosen.images.data()), chosen.images.bytes()),
            std::string(2 * kPixels, 'b') + std::string(kPixels, 'a'));
}

TEST_F(Dataset, SaysWhereToGetAMissingFile) {
  std::filesystem::remove(labels());
  expect_refusal(labels(), "dataset-fashion-mnist");
}

TEST_F(Dataset, RefusesAFileThatIsCutShort) {
  std::filesystem::resize_file(images(), std::filesystem::file_size(images()) - 6);
  expect_refusal(images(), "unexpected end of file");
  std::filesystem::resize_file(images(), 0);
  expect_refusal(images(), "not an IDX file");
}

TEST_F(Dataset, RefusesABadHeader) {
  write(images(), {0x803, 0xFFFFFFFF, kSide, kSide}, "abc");
  expect_refusal(images(), "holds 3 bytes");
  write(images(), {0x803, 1, 32, 32}, std::string(1024, 'a'));
  expect_refusal(images(), "not 28 by 28");
  write(images(), {0x803, 0, kSide, kSide}, "");
  expect_refusal(images(), "no examples");
}

TEST_F(Dataset, RefusesLabelsThatDoNotFit) {
  write(labels(), {0x801, 1}, "\3");
  expect_refusal(labels(), "1 labels for 2 images");
  write(labels(), {0x801, 2}, "\3\12");
  expect_refusal(labels(), "label 10");
}

std::string drawn(bool is_terminal) {
  std::ostringstream out;
  ProgressBar bar(out, is_terminal, "Epoch", 2);
  bar.update(1, 2.0);
  bar.update(2, 0.5);
  return out.str();
}

TEST(ProgressBar, WritesOnePlainLineToAFile) {
  EXPECT_THAT(drawn(false), MatchesRegex("Epoch \\[#{30}\\] 100%  loss 0.500 +[0-9.]+ s\n"));
}

TEST(ProgressBar, RedrawsOnATerminal) {
  EXPECT_THAT(drawn(true), MatchesRegex("\rEpoch \\[#{15}\\.{15}\\]  50%[^\n]*\rEpoch \\[#{30}\\] 100%[^\n]*\n"));
}

}  // namespace
}  // namespace fashion_mnist
