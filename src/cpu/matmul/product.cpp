#include "cpu/matmul/product.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "core/memory.h"
#include "cpu/scratch.h"

namespace headrace::cpu::matmul {
namespace {

#ifndef KNOB
#define KNOB(name, value) constexpr std::int64_t name = value
#endif
constexpr std::int64_t kLevel1Bytes = 32 << 10;
// A larger A probably comes from beyond the L2 cache.
KNOB(kDistantBytes, 1 << 20);
KNOB(kStripRows, 144);
KNOB(kCopiedStripRows, 96);
KNOB(kDistantStripRows, 12);
KNOB(kEpilogueElements, 8192);
// An operand whose steps lie far apart is copied if the other is large enough to repay it.
KNOB(kRowsWorthCopying, 200);
KNOB(kColumnsWorthCopying, 192);
KNOB(kLook, 3);

// Scratch memory that costs nothing when it is small.
template <class T>
class Workspace {
 public:
  explicit Workspace(std::int64_t count) {
    if (count > std::ssize(local_)) data_ = large_.emplace(count * sizeof(T)).template data<T>();
  }

  T* data() const { return data_; }

 private:
  alignas(kAlignment) std::array<T, 8192 / sizeof(T)> local_;
  std::optional<Scratch> large_;
  T* data_ = local_.data();
};

// In elements, between addresses that may belong to different arrays.
template <class T>
std::int64_t distance(const T* from, const T* to) {
  return (reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from)) / std::int64_t{sizeof(T)};
}

template <class T>
void prefetch(const T* first, std::int64_t row_stride, Range rows, std::int64_t columns) {
  for (std::int64_t r = rows.begin; r < rows.end; ++r) {
    const T* row = first + r * row_stride;
    for (std::int64_t j = 0; j < columns; j += kAlignment / sizeof(T)) __builtin_prefetch(row + j, 0, 2);
    __builtin_prefetch(row + columns - 1, 0, 2);
  }
}

// Runs a task block by block. Within a block, a strip of A's rows meets every panel of B.
template <class T>
class Sweep {
 public:
  Sweep(const Product<T>& product, const Task<T>& task)
      : product_(product),
        kernels_(product.kernels),
        blocking_(product.blocking),
        task_(task),
        first_column_(blocking_.panels[task.panels.begin].first),
        columns_(blocking_.panels[task.panels.end - 1].end() - first_column_),
        width_(std::int64_t{kernels_.micro.vectors_for(columns_)} * kernels_.micro.lanes) {}

  void run() {
    bool copies_any_a = false;
    for (const Factors& term : product_.problem.terms) copies_any_a |= copies_a(term.strides);
    const std::int64_t strip_rows = choose_strip_rows(copies_any_a);
    keeps_panels_ = strip_rows < task_.rows.size();
    const bool keeps_rows = task_.blocks.size() > 1;
    a_buffer_stride_ = copies_any_a ? round_up(strip_rows, kAlignment / sizeof(T)) : 0;
    const std::int64_t b_width = keeps_panels_ ? width_ : std::min<std::int64_t>(width_, kernels_.micro.max_columns());
    const std::int64_t a_count = blocking_.depth * a_buffer_stride_, b_count = task_.packed ? 0 : blocking_.depth * b_width;
    const std::int64_t c_count = task_.epilogue ? (keeps_rows ? task_.rows.size() : strip_rows) * width_ : 0;
    const Workspace<T> workspace(a_count + b_count + c_count);
    a_buffer_ = workspace.data();
    b_buffer_ = a_buffer_ + a_count;
    T* const c_buffer = b_buffer_ + b_count;
    const std::int64_t c_row_stride = task_.epilogue ? columns_ : task_.c_row_stride;
    call_.c_row_stride = c_row_stride;

    for (std::int64_t index = task_.blocks.begin; index < task_.blocks.end; ++index) {
      select_block(index);
      for (std::int64_t row = task_.rows.begin; row < task_.rows.end; row += strip_rows) {
        const Range strip{row, std::min(row + strip_rows, task_.rows.end)};
        T* const c = task_.epilogue ? c_buffer + (keeps_rows ? row - task_.rows.begin : 0) * c_row_stride
                                    : task_.c + row * c_row_stride + first_column_;
        multiply_strip(strip, c);
        if (task_.epilogue && index + 1 == task_.blocks.end) {
          (*task_.epilogue)({c, c_row_stride, task_.rows_before + row, strip.size(), first_column_, columns_});
        }
      }
    }
  }

 private:
  static constexpr std::int64_t kSize = sizeof(T), kRowUnit = Product<T>::kRowUnit;

  bool is_scattered(std::int64_t k_stride) const { return blocking_.depth * k_stride * kSize > kLevel1Bytes; }

  bool copies_a(const Strides& strides) const {
    return strides.a_row == 1 && strides.a_k > kCopiedStripRows && is_scattered(strides.a_k) &&
           columns_ >= kColumnsWorthCopying;
  }

  bool packs_b(const Panel& panel) const {
    return kernels_.must_pack(panel, *strides_) ||
           (panel.method == Method::kWide && task_.rows.size() >= kRowsWorthCopying && strides_->b_k > panel.width &&
            is_scattered(strides_->b_k));
  }

  std::int64_t choose_strip_rows(bool copies_any_a) {
    const std::int64_t rows = task_.rows.size();
    std::int64_t most = copies_any_a ? kCopiedStripRows : kStripRows;
    if (task_.panels.size() == 1 && !copies_any_a) most = rows;
    if (task_.epilogue && rows * columns_ > kEpilogueElements) {
      // Few rows are best kept together, so that B is read once.
      if (rows > kStripRows) most = std::min(most, std::max(4 * kRowUnit, kEpilogueElements / columns_));
    }
    looks_ahead_ = kLook && rows > kStripRows && rows * product_.problem.k * kSize > kDistantBytes && task_.panels.size() > 2;
    if (looks_ahead_ && !copies_any_a) most = kDistantStripRows;
    return rows <= most ? rows : round_up(ceil_div(rows, ceil_div(rows, most)), std::min(most, kRowUnit));
  }

  const T* a_of(const Segment& segment) const {
    return static_cast<const T*>(task_.operands[segment.input]) + segment.first * strides_->a_k;
  }
  const T* b_of(const Segment& segment) const {
    return static_cast<const T*>(task_.operands[segment.input + 1]) + segment.first * strides_->b_k;
  }

  void select_block(std::int64_t index) {
    const Block& block = blocking_.blocks[index];
    strides_ = &block.strides;
    segments_ = {blocking_.segments.data() + block.segments.begin, static_cast<std::size_t>(block.segments.size())};
    call_.terms = terms_.data();
    call_.term_count = static_cast<int>(segments_.size());
    call_.accumulate = index > task_.blocks.begin;
  }

  // Sets the call's strides and offsets for a strip of A, and returns their base.
  const T* select_a(Range strip) {
    const bool copies = copies_a(*strides_);
    call_.a_row_stride = strides_->a_row;
    call_.a_k_stride = copies ? a_buffer_stride_ : strides_->a_k;
    const T* base = nullptr;
    T* buffer = a_buffer_;
    for (Term* term = terms_.data(); const Segment& segment : segments_) {
      const T* a = a_of(segment) + strip.begin * strides_->a_row;
      if (copies) {
        kernels_.move.copy(a, strides_->a_k, buffer, a_buffer_stride_, segment.k, strip.size());
        a = std::exchange(buffer, buffer + segment.k * a_buffer_stride_);
      }
      if (!base) base = a;
      *term++ = {distance(base, a), 0, segment.k};
    }
    return base;
  }

  // The same for a panel of B, which the first strip packs if need be.
  const T* select_b(const Panel& panel, bool is_first_strip) {
    const bool is_prepacked = task_.packed && panel.width > 0, packs = !is_prepacked && packs_b(panel);
    call_.columns = panel.columns;
    call_.b_k_stride = is_prepacked || packs ? panel.width : strides_->b_k;
    if (is_prepacked) return task_.packed + product_.packed_offset(panel) + segments_[0].first * panel.width;
    const T* base = nullptr;
    T* buffer = b_buffer_ + (keeps_panels_ ? (panel.first - first_column_) * blocking_.depth : 0);
    for (Term* term = terms_.data(); const Segment& segment : segments_) {
      const T* b = b_of(segment) + panel.first * strides_->b_column;
      if (packs) {
        if (is_first_strip) kernels_.pack(panel, b, *strides_, segment.k, buffer);
        b = std::exchange(buffer, buffer + kernels_.packed_steps(segment.k) * panel.width);
      }
      if (!base) base = b;
      term++->b_offset = distance(base, b);
    }
    return base;
  }

  // Fetches a share of the next strip of A.
  void look_ahead(Range strip, std::int64_t share) const {
    const std::int64_t rows = std::min(strip.size(), task_.rows.end - strip.end), shares = task_.panels.size();
    for (const Segment& segment : segments_) {
      const T* a = a_of(segment) + strip.end * strides_->a_row;
      if (strides_->a_k == 1) {
        prefetch(a, strides_->a_row, piece(rows, share, shares), segment.k);
      } else if (rows > 0 && (kLook & 4)) {
        prefetch(a, strides_->a_k, piece(segment.k, share, shares), rows);
      }
    }
  }

  void multiply_strip(Range strip, T* c) {
    const T* a = select_a(strip);
    for (std::int64_t p = task_.panels.begin; p < task_.panels.end; ++p) {
      const Panel& panel = blocking_.panels[p];
      const T* b = select_b(panel, strip.begin == task_.rows.begin);
      T* const to = c + (panel.first - first_column_);
      if (looks_ahead_) {
        if ((kLook & 2) && strip.size() <= kDistantStripRows) prefetch(to, call_.c_row_stride, {0, strip.size()}, panel.columns);
        look_ahead(strip, p - task_.panels.begin);
      }
      kernels_.multiply(panel.method, call_, strides_->b_column, a, b, to, strip.size());
    }
  }

  const Product<T>& product_;
  const PanelKernels<T>& kernels_;
  const Blocking& blocking_;
  const Task<T>& task_;
  const std::int64_t first_column_, columns_;
  const std::int64_t width_;  // The columns, rounded up to whole vectors.

  bool looks_ahead_ = false;
  bool keeps_panels_ = false;  // For later strips. Otherwise each packed panel replaces the last.
  T *a_buffer_ = nullptr, *b_buffer_ = nullptr;
  std::int64_t a_buffer_stride_ = 0;

  // Of the current block.
  const Strides* strides_ = nullptr;
  std::span<const Segment> segments_;
  MicroProduct call_;
  std::array<Term, Block::kMostSegments> terms_;
};

}  // namespace

template <class T>
void Product<T>::compute(const Task<T>& task) const {
  Sweep<T>(*this, task).run();
}

template struct Product<float>;
template struct Product<double>;

}  // namespace headrace::cpu::matmul
