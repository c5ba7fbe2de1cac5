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

constexpr std::int64_t kLevel1Bytes = 32 << 10;
// A larger operand probably comes from beyond the L2 cache.
constexpr std::int64_t kDistantBytes = 384 << 10;
// The heights of strips: of an A that is read in place, one that is copied, and one that is prefetched row by row.
constexpr std::int64_t kStripRows = 144;
constexpr std::int64_t kCopiedStripRows = 96;
constexpr std::int64_t kDistantStripRows = 24;
// An epilogue gets strips of about this many elements, unless they would have fewer rows than this.
constexpr std::int64_t kEpilogueElements = 8192, kEpilogueRows = 48;
// An epilogue's operands are prefetched if the output is larger than this.
constexpr std::int64_t kStreamBytes = 64 << 10;
constexpr int kMostStreams = 4;
// An operand whose steps lie far apart is copied if the other is large enough to repay it.
constexpr std::int64_t kRowsWorthCopying = 600, kColumnsWorthCopying = 192;
// Steps that are a multiple of this apart all compete for the same few sets of the L1 cache.
constexpr std::int64_t kWayBytes = 4096;

// Scratch memory that costs nothing when it is small.
template <class T>
class Workspace {
 public:
  explicit Workspace(std::int64_t count) {
    if (count > std::ssize(local_)) data_ = large_.emplace(count * sizeof(T)).template data<T>();
  }

  T* data() const { return data_; }

 private:
  alignas(kAlignment) std::array<T, kLevel1Bytes / sizeof(T)> local_;
  std::optional<Scratch> large_;
  T* data_ = local_.data();
};

// In elements, between addresses that may belong to different arrays.
template <class T>
std::int64_t distance(const T* from, const T* to) {
  return (reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from)) / std::int64_t{sizeof(T)};
}

// Aims `lookahead` at rows of `bytes`, to be fetched in `turns` turns.
void aim(Lookahead& lookahead, const void* first, std::int64_t rows, std::int64_t row_bytes, std::int64_t bytes,
         std::int64_t turns) {
  const auto address = reinterpret_cast<std::uintptr_t>(first);
  const std::int64_t skew = address % Lookahead::kLine;
  lookahead.run = address - skew;
  lookahead.runs = rows;
  lookahead.run_bytes = skew + bytes;
  lookahead.stride = row_bytes;
  lookahead.lines_per_turn = ceil_div(rows * ceil_div(skew + bytes, Lookahead::kLine), turns);
  lookahead.fetched = 0;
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
    choose_prefetches();
    bool copies_any_a = false;
    for (const Factors& term : product_.problem.terms) copies_any_a |= copies_a(term.strides);
    const std::int64_t strip_rows = choose_strip_rows(copies_any_a);
    keeps_panels_ = strip_rows < task_.rows.size() || blocking_.is_ragged_pair;
    const bool keeps_rows = task_.blocks.size() > 1;
    a_buffer_stride_ = copies_any_a ? round_up(strip_rows, kAlignment / sizeof(T)) : 0;
    const std::int64_t b_width = keeps_panels_ ? width_ : std::min<std::int64_t>(width_, kernels_.micro.max_columns());
    const std::int64_t a_count = blocking_.depth * a_buffer_stride_,
                       b_count = task_.packed ? 0 : blocking_.depth * b_width;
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
        const bool finishes = task_.epilogue && index + 1 == task_.blocks.end;
        if (finishes) fetch_streams(strip);
        multiply_strip(strip, c);
        if (finishes)
          (*task_.epilogue)({c, c_row_stride, task_.rows_before + row, strip.size(), first_column_, columns_});
      }
    }
  }

 private:
  static constexpr std::int64_t kSize = sizeof(T), kRowUnit = Product<T>::kRowUnit;

  void choose_prefetches() {
    const Problem& problem = product_.problem;
    const auto bytes = [&](std::int64_t rows, std::int64_t columns) {
      return problem.batches * rows * columns * kSize;
    };
    fetches_a_ = task_.rows.size() > kStripRows && bytes(problem.m, problem.k) > kDistantBytes;
    fetches_b_ = task_.rows.size() > kRowUnit && bytes(problem.k, problem.n) > kDistantBytes;
    call_.prefetches_c = !task_.epilogue && bytes(problem.m, problem.n) > kDistantBytes;
    if (task_.epilogue && problem.k > 0 && bytes(problem.m, problem.n) > kStreamBytes) {
      stream_count_ = task_.epilogue->streams(streams_);
    }
    if (fetches_a_ || fetches_b_ || stream_count_ > 0) call_.lookahead = &lookahead_;
  }

  // Whether to copy an operand that meets `reuse` rows or columns of the other, if `usual` would be enough.
  bool repays_copy(std::int64_t k_stride, std::int64_t reuse, std::int64_t usual) const {
    if (blocking_.depth * k_stride * kSize <= kLevel1Bytes) return false;
    if (k_stride * kSize % kWayBytes != 0) return reuse >= usual;
    // Tiles of short vectors take steps faster than competing lines can be replaced.
    return reuse > (kernels_.micro.lanes * kSize < std::int64_t{kAlignment} ? 2 * kRowUnit : kStripRows);
  }

  bool copies_a(const Strides& strides) const {
    return strides.a_row == 1 && strides.a_k > kCopiedStripRows &&
           repays_copy(strides.a_k, columns_, kColumnsWorthCopying);
  }

  bool packs_b(const Panel& panel) const {
    const Strides& strides = block_->strides;
    return kernels_.must_pack(panel, strides) || (panel.method == Method::kWide && strides.b_k > panel.width &&
                                                  repays_copy(strides.b_k, task_.rows.size(), kRowsWorthCopying));
  }

  std::int64_t choose_strip_rows(bool copies_any_a) const {
    const std::int64_t rows = task_.rows.size();
    std::int64_t most = kStripRows;
    if (copies_any_a) {
      most = kCopiedStripRows;
    } else if (fetches_a_ && product_.problem.terms[0].strides.a_k == 1) {
      most = kDistantStripRows;
    } else if (!fetches_a_ && task_.panels.size() == 1) {
      most = rows;
    }
    // Rows that fit in one strip stay together, so that B is read once.
    if (task_.epilogue && rows > kStripRows) {
      most = std::min(most, std::max(kEpilogueRows, kEpilogueElements / columns_));
    }
    return rows <= most ? rows : round_up(ceil_div(rows, ceil_div(rows, most)), kRowUnit);
  }

  const T* a_of(const Segment& segment, const Strides& strides) const {
    return static_cast<const T*>(task_.operands[segment.input]) + segment.first * strides.a_k;
  }
  const T* b_of(const Segment& segment, const Strides& strides, const Panel& panel) const {
    const T* b = static_cast<const T*>(task_.operands[segment.input + 1]);
    return b + segment.first * strides.b_k + panel.first * strides.b_column;
  }
  const T* packed_b_of(const Segment& segment, const Panel& panel) const {
    return task_.packed + product_.packed_offset(panel) + segment.first * panel.width;
  }

  void select_block(std::int64_t index) {
    block_ = &blocking_.blocks[index];
    segments_ = {blocking_.segments.data() + block_->segments.begin, static_cast<std::size_t>(block_->segments.size())};
    call_.terms = terms_.data();
    call_.term_count = static_cast<int>(segments_.size());
    call_.accumulate = index > task_.blocks.begin;
  }

  // Sets the call's strides and offsets for a strip of A, and returns their base.
  const T* select_a(Range strip) {
    const bool copies = copies_a(block_->strides);
    call_.a_row_stride = block_->strides.a_row;
    call_.a_k_stride = copies ? a_buffer_stride_ : block_->strides.a_k;
    const T* base = nullptr;
    T* buffer = a_buffer_;
    for (Term* term = terms_.data(); const Segment& segment : segments_) {
      const T* a = a_of(segment, block_->strides) + strip.begin * block_->strides.a_row;
      if (copies) {
        kernels_.move.copy(a, block_->strides.a_k, buffer, a_buffer_stride_, segment.k, strip.size());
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
    call_.b_k_stride = is_prepacked || packs ? panel.width : block_->strides.b_k;
    if (is_prepacked) return packed_b_of(segments_[0], panel);
    const T* base = nullptr;
    T* buffer = b_buffer_ + (keeps_panels_ ? (panel.first - first_column_) * blocking_.depth : 0);
    for (Term* term = terms_.data(); const Segment& segment : segments_) {
      const T* b = b_of(segment, block_->strides, panel);
      if (packs) {
        if (is_first_strip) kernels_.pack(panel, b, block_->strides, segment.k, buffer);
        b = std::exchange(buffer, buffer + kernels_.packed_steps(segment.k) * panel.width);
      }
      if (!base) base = b;
      term++->b_offset = distance(base, b);
    }
    return base;
  }

  void fetch(const T* first, std::int64_t rows, std::int64_t row_stride, std::int64_t columns,
             std::int64_t column_stride, std::int64_t turns) {
    if (column_stride != 1) return fetch(first, columns, column_stride, rows, 1, turns);
    aim(lookahead_, first, rows, row_stride * kSize, columns * kSize, turns);
  }

  void fetch_b(const Segment& segment, const Strides& strides, const Panel& panel, std::int64_t turns) {
    if (task_.packed) return fetch(packed_b_of(segment, panel), 1, 0, segment.k * panel.width, 1, turns);
    fetch(b_of(segment, strides, panel), segment.k, strides.b_k, panel.columns, strides.b_column, turns);
  }

  // The micro-kernel's turns in one panel.
  std::int64_t turns_of(Range strip) const {
    const std::int64_t tile_rows = kernels_.micro.max_rows[kernels_.micro.max_vectors];
    return ceil_div(strip.size(), tile_rows) * ceil_div(block_->k, Lookahead::kSteps);
  }

  // Has the epilogue's operands fetched while the strip's sums are finished.
  void fetch_streams(Range strip) {
    Lookahead* last = &lookahead_;
    for (int i = 0; i < stream_count_; ++i) {
      const auto& [data, row_bytes, element_bytes, is_written] = streams_[i];
      const std::int64_t offset = (task_.rows_before + strip.begin) * row_bytes + first_column_ * element_bytes;
      last = last->next = &stream_lookaheads_[i].emplace();
      last->is_written = is_written;
      aim(*last, static_cast<const std::byte*>(data) + offset, strip.size(), row_bytes, columns_ * element_bytes,
          turns_of(strip) * task_.panels.size());
    }
  }

  // Chooses what to fetch during a panel: the first segment of whichever operand is read for the first time next.
  void look_ahead(Range strip, std::int64_t p) {
    const std::int64_t turns = turns_of(strip);
    const bool fetches_panels = fetches_b_ && strip.begin == task_.rows.begin,
               is_last_panel = p + 1 == task_.panels.end;
    if (fetches_panels && !is_last_panel) {
      fetch_b(segments_[0], block_->strides, blocking_.panels[p + 1], turns);
    } else if (strip.end < task_.rows.end) {
      if (!fetches_a_ || (!fetches_panels && p > task_.panels.begin)) return;
      const Strides& strides = block_->strides;
      fetch(a_of(segments_[0], strides) + strip.end * strides.a_row, std::min(strip.size(), task_.rows.end - strip.end),
            strides.a_row, segments_[0].k, strides.a_k, turns * (task_.panels.end - p));
    } else if (fetches_b_ && is_last_panel && block_ != &blocking_.blocks[task_.blocks.end - 1]) {
      const Block& next = block_[1];
      fetch_b(blocking_.segments[next.segments.begin], next.strides, blocking_.panels[task_.panels.begin], turns);
    }
  }

  void multiply_strip(Range strip, T* c) {
    const T* a = select_a(strip);
    const bool is_first_strip = strip.begin == task_.rows.begin;
    if (blocking_.is_ragged_pair && task_.panels.size() == 2) {
      const T *edge = select_b(blocking_.panels[1], is_first_strip),
              *body = select_b(blocking_.panels[0], is_first_strip);
      return kernels_.multiply_pair(call_, blocking_.panels[1], a, body, edge, c, strip.size());
    }
    for (std::int64_t p = task_.panels.begin; p < task_.panels.end; ++p) {
      const Panel& panel = blocking_.panels[p];
      const T* b = select_b(panel, is_first_strip);
      if (call_.lookahead) look_ahead(strip, p);
      kernels_.multiply(panel.method, call_, block_->strides.b_column, a, b, c + (panel.first - first_column_),
                        strip.size());
    }
  }

  const Product<T>& product_;
  const PanelKernels<T>& kernels_;
  const Blocking& blocking_;
  const Task<T>& task_;
  const std::int64_t first_column_, columns_;
  const std::int64_t width_;  // The columns, rounded up to whole vectors.

  bool fetches_a_ = false, fetches_b_ = false;
  Lookahead lookahead_;
  int stream_count_ = 0;
  std::array<Epilogue::Stream, kMostStreams> streams_;
  std::array<std::optional<Lookahead>, kMostStreams> stream_lookaheads_;
  bool keeps_panels_ = false;  // For later strips. Otherwise each packed panel replaces the last.
  T *a_buffer_ = nullptr, *b_buffer_ = nullptr;
  std::int64_t a_buffer_stride_ = 0;

  // Of the current block.
  const Block* block_ = nullptr;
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
