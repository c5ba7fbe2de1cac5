#include "support.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <random>

#include "core/dispatch.h"
#include "core/memory.h"

namespace headrace::cpu {

void EveryTarget::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }
void EveryTarget::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<std::int64_t> targets() { return hwy::SupportedAndGeneratedTargets(); }
std::string target_name(const ::testing::TestParamInfo<std::int64_t>& info) { return hwy::TargetName(info.param); }

Array::Array(DType dtype, std::int64_t count)
    : dtype_(dtype), count_(count), size_(static_cast<std::int64_t>(size_of(dtype))) {
  const std::int64_t page = sysconf(_SC_PAGESIZE), bytes = round_up(count * size_, page);
  void* start = mmap(nullptr, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  pages_.reset(start, [=](void* pages) { munmap(pages, bytes + page); });
  mprotect(static_cast<std::byte*>(start) + bytes, page, PROT_NONE);
  data_ = static_cast<std::byte*>(start) + bytes - count * size_;
}

Array Array::awkward(DType dtype, std::int64_t count, unsigned seed) {
  static constexpr Number kSpecial[] = {0,      -0.0L,  1,       -1,       0.5,      -2.5,     3,         63,   64,
                                        255.5,  65519,  65520,   0x1p31,   -0x1p31,  0x1p63,   -0x1p63,   1e30, 1e-7,
                                        -1e-30, 1e300L, -0.4999, 0x1.01p0, 0x1.03p0, INFINITY, -INFINITY, NAN};
  std::mt19937_64 random(seed);
  Array array(dtype, count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t bits = random(), kind = random() % 3;
    if (kind == 0) {
      array.set(i, kSpecial[bits % std::size(kSpecial)]);
    } else if (dtype == DType::kBool) {
      array.set(i, bits % 2);
    } else if (kind == 1 && is_integer(dtype)) {
      std::memcpy(array.at(i), &bits, array.size_);
    } else {
      array.set(i, static_cast<Number>(static_cast<std::int64_t>(bits)) * 0x1p-60L);
    }
  }
  return array;
}

Array Array::small(DType dtype, std::int64_t count, unsigned seed, std::int64_t limit) {
  std::mt19937_64 random(seed);
  Array array(dtype, count);
  for (std::int64_t i = 0; i < count; ++i) array.set(i, random() % limit);
  return array;
}

Number Array::operator[](std::int64_t index) const {
  return dispatch(dtype_, [&]<class T>(T) { return convert<Number>(*static_cast<const T*>(at(index))); });
}

void Array::set(std::int64_t index, Number value) {
  dispatch(dtype_, [&]<class T>(T) { *static_cast<T*>(at(index)) = convert<T>(value); });
}

std::vector<Number> Array::values() const {
  std::vector<Number> all(count_);
  for (std::int64_t i = 0; i < count_; ++i) all[i] = (*this)[i];
  return all;
}

Number rounded(DType dtype, Number value) {
  return dispatch(dtype, [&]<class T>(T) { return convert<Number>(convert<T>(value)); });
}

::testing::AssertionResult same(const Array& actual, const std::vector<Number>& expected) {
  if (actual.count() != std::ssize(expected)) return ::testing::AssertionFailure() << "the sizes differ";
  for (std::int64_t i = 0; i < actual.count(); ++i) {
    if (const Number value = actual[i]; value != expected[i] && !(std::isnan(value) && std::isnan(expected[i]))) {
      return ::testing::AssertionFailure()
             << name_of(actual.dtype()) << " element " << i << " is " << value << ", not " << expected[i];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace headrace::cpu
