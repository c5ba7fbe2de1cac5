#include "cpu/matmul/product.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/memory.h"
#include "cpu/scratch.h"

namespace headrace::cpu::matmul {
namespace {

#ifndef KNOB
#define KNOB(name, value) constexpr std::int64_t name = value
#endif
KNOB(kBlockSteps, 256);
KNOB(kDotBlockSteps, 2048);
KNOB(kStripRows, 48);
KNOB(kCachedBytes, 384 << 10);
KNOB(kRowsWorthPacking, 24);
KNOB(kPackRun, 16);
KNOB(kColumnsWorthPacking, 128);
KNOB(kEpilogueElements, 6144);
constexpr std::int64_t kLevel1Bytes = 32 << 10;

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

}  // namespace

template <class T>
Product<T>::Product(const Problem& problem) : m_(problem.m), n_(problem.n), k_(problem.k) {
  cut_columns(problem);
  cut_steps(problem);
  for (const auto& [input, k, strides] : problem.terms) {
    const auto spans_cache = [k = k](std::int64_t stride) {
      return k * stride * std::int64_t{sizeof(T)} > kLevel1Bytes;
    };
    has_transposed_a_ |= strides.a_k > 2 * kStripRows && strides.a_row == 1 && spans_cache(strides.a_k);
    has_transposed_b_ |= strides.b_column != 1;
    has_scattered_b_ |= strides.b_k > micro_.max_columns() && spans_cache(strides.b_k);
  }
}

template <class T>
void Product<T>::cut_columns(const Problem& problem) {
  constexpr int kGroup = NarrowKernels<T>::kGroup;
  const std::int64_t lanes = micro_.lanes, rest = n_ % lanes;
  const auto all = [&](auto holds) { return k_ > 0 && std::ranges::all_of(problem.terms, holds); };
  const bool has_dots =
      all([&](const Factors& f) { return f.strides.a_k == 1 && f.strides.b_k == 1 && f.k >= 4 * lanes; });
  if (has_dots && n_ == 1) {
    body_method_ = Method::kDotRows;
  } else if (has_dots && m_ <= 4) {
    body_method_ = Method::kDotColumns;
  } else if (rest > 0) {
    // Costs are in multiply-adds of whole vectors, for one row.
    const auto pays = [&](double edge_cost) { return edge_cost < k_ * (0.95 - 0.05 * (n_ / lanes)); };
    if (all([](const Factors& f) { return f.strides.a_k == 1 && f.k >= kGroup; })) {
      const std::int64_t vectors = ceil_div(rest * kGroup, lanes);
      if (vectors < kGroup && pays(vectors * (ceil_div(k_, kGroup) + 3.0))) edge_method_ = Method::kGrouped;
    } else if (all([](const Factors& f) { return f.strides.a_row == 1; })) {
      if (pays((rest * k_ + 8.0 * lanes) * ceil_div(m_, lanes) / m_)) edge_method_ = Method::kTransposed;
    }
  }
  body_columns_ = edge_method_ == Method::kWide ? n_ : n_ - rest;
  body_panels_ = ceil_div(body_columns_, micro_.max_columns());
  panel_count_ = body_panels_ + (body_columns_ < n_);
  // A panel of one vector is slow, so the last takes another from the one before.
  last_body_column_ = (body_panels_ - 1) * micro_.max_columns();
  if (body_panels_ > 1 && micro_.max_vectors > 2 && body_columns_ - last_body_column_ <= lanes) {
    last_body_column_ -= lanes;
  }
}

template <class T>
void Product<T>::cut_steps(const Problem& problem) {
  constexpr int kGroup = NarrowKernels<T>::kGroup;
  const std::int64_t most = body_method_ == Method::kWide ? kBlockSteps : kDotBlockSteps;
  std::int64_t depth = 0;
  for (const auto& [input, k, strides] : problem.terms) {
    const std::int64_t length = round_up(ceil_div(k, ceil_div(k, most + most / 4)), 16);
    for (std::int64_t first = 0; first < k; first += length) {
      const std::int64_t steps = std::min(length, k - first), index = std::ssize(segments_);
      if (blocks_.empty() || blocks_.back().k + steps > most || blocks_.back().strides != strides ||
          blocks_.back().segments.size() == Block::kMostSegments) {
        blocks_.push_back({{index, index}, 0, strides});
        depth = 0;
      }
      segments_.push_back({input, first, steps});
      ++blocks_.back().segments.end;
      blocks_.back().k += steps;
      depth += round_up(steps, kGroup);
      depth_ = std::max(depth_, depth);
    }
  }
  // An empty sum still writes its zeros.
  if (blocks_.empty()) blocks_.emplace_back();
}

template <class T>
inline Panel Product<T>::panel(std::int64_t index) const {
  if (index == body_panels_) {
    constexpr int kGroup = NarrowKernels<T>::kGroup;
    const int columns = n_ - body_columns_;
    const int width = micro_.vectors_for(columns * kGroup) * micro_.lanes / kGroup;
    return {edge_method_, body_columns_, columns, edge_method_ == Method::kGrouped ? width : 0};
  }
  const bool is_last = index + 1 == body_panels_;
  const std::int64_t first = is_last ? last_body_column_ : index * micro_.max_columns();
  const int columns = (is_last ? body_columns_ : std::min(first + micro_.max_columns(), last_body_column_)) - first;
  return {body_method_, first, columns, body_method_ == Method::kWide ? micro_.vectors_for(columns) * micro_.lanes : 0};
}

template <class T>
std::int64_t Product<T>::cached_panels() const {
  if (body_method_ != Method::kWide) return 8;
  return std::max<std::int64_t>(1,
                                kCachedBytes / sizeof(T) / micro_.max_columns() / std::max<std::int64_t>(depth_, 64));
}

template <class T>
Packing Product<T>::packing() const {
  if (body_method_ != Method::kWide || k_ == 0 || body_columns_ + (edge_method_ == Method::kGrouped) == 0) return {};
  const Strides& strides = blocks_[0].strides;
  const std::int64_t count = round_up(k_, NarrowKernels<T>::kGroup) * round_up(n_, micro_.lanes);
  return {count * std::int64_t{sizeof(T)},
          {static_cast<std::int64_t>(ir::KernelKind::kMatMul), sizeof(T), micro_.lanes, k_, n_, strides.b_k,
           strides.b_column, static_cast<std::int64_t>(edge_method_)}};
}

template <class T>
void Product<T>::pack_steps(const Panel& panel, const T* b, const Strides& strides, std::int64_t k, T* to) const {
  b += panel.first * strides.b_column;
  if (panel.method == Method::kGrouped) {
    narrow_.interleave(b, strides.b_k, strides.b_column, k, panel.columns, to);
  } else if (panel.method != Method::kWide) {
    return;
  } else if (strides.b_column == 1) {
    movers_.copy(b, strides.b_k, to, panel.width, k, panel.columns);
  } else {
    movers_.transpose(b, strides.b_column, to, panel.width, panel.columns, k);
  }
}

template <class T>
void Product<T>::pack(const T* b, T* packed, Range panels) const {
  const Strides& strides = blocks_[0].strides;
  const std::int64_t depth = round_up(k_, NarrowKernels<T>::kGroup), run = strides.b_column == 1 ? kPackRun : k_;
  for (std::int64_t i = 0; i < k_; i += run) {
    for (std::int64_t p = panels.begin; p < panels.end; ++p) {
      const Panel part = panel(p);
      pack_steps(part, b + i * strides.b_k, strides, std::min(run, k_ - i),
                 packed + part.first * depth + i * part.width);
    }
  }
}

// Runs a task block by block. Within a block, a strip of A's rows meets every panel of B.
template <class T>
class Product<T>::Sweep {
 public:
  Sweep(const Product& product, const Task<T>& task)
      : product_(product),
        task_(task),
        first_column_(product.panel(task.panels.begin).first),
        columns_(end_of(product.panel(task.panels.end - 1)) - first_column_),
        width_(std::int64_t{product.micro_.vectors_for(columns_)} * product.micro_.lanes),
        packs_a_(product.has_transposed_a_ && columns_ >= kColumnsWorthPacking),
        packs_b_(!task.packed && product.body_method_ == Method::kWide &&
                 (product.has_transposed_b_ || (product.has_scattered_b_ && task.rows.size() >= kRowsWorthPacking))) {}

  void run() {
    const bool packs_edge = !task_.packed && product_.edge_method_ == Method::kGrouped;
    std::int64_t strip_rows = task_.rows.size();
    if (strip_rows > kStripRows &&
        (packs_a_ || task_.epilogue ||
         (task_.panels.size() > 1 && strip_rows * product_.depth_ * sizeof(T) > kLevel1Bytes))) {
      strip_rows = kStripRows;
      if (task_.epilogue && !packs_a_)
        strip_rows *= std::max<std::int64_t>(1, kEpilogueElements / (kStripRows * width_));
    }
    const bool keeps_all_rows = task_.blocks.size() > 1;
    const std::int64_t lanes = product_.micro_.lanes;
    const std::int64_t a_count = packs_a_ ? product_.depth_ * kStripRows : 0;
    const std::int64_t b_count = product_.depth_ * (packs_b_ ? width_ : packs_edge ? lanes : 0);
    const std::int64_t c_count = task_.epilogue ? (keeps_all_rows ? task_.rows.size() : strip_rows) * width_ : 0;
    const Workspace<T> workspace(a_count + b_count + c_count);
    a_buffer_ = workspace.data();
    b_buffer_ = a_buffer_ + a_count;
    T* const c_buffer = b_buffer_ + b_count;
    c_row_stride_ = !task_.epilogue ? task_.c_row_stride : columns_ < 2 * lanes ? columns_ : width_;

    for (std::int64_t index = task_.blocks.begin; index < task_.blocks.end; ++index) {
      block_ = &product_.blocks_[index];
      segments_ = product_.segments_.data() + block_->segments.begin;
      count_ = static_cast<int>(block_->segments.size());
      accumulate_ = index > task_.blocks.begin;
      if (packs_b_ || packs_edge) pack_b();
      for (std::int64_t row = task_.rows.begin; row < task_.rows.end; row += strip_rows) {
        const std::int64_t rows = std::min(strip_rows, task_.rows.end - row);
        T* c = task_.epilogue ? c_buffer + (keeps_all_rows ? row - task_.rows.begin : 0) * c_row_stride_
                              : task_.c + row * c_row_stride_ + first_column_;
        select_a(row, rows);
        for (std::int64_t p = task_.panels.begin; p < task_.panels.end; ++p) {
          const Panel panel = product_.panel(p);
          multiply(panel, c + (panel.first - first_column_), rows);
        }
        if (task_.epilogue && index + 1 == task_.blocks.end) {
          (*task_.epilogue)({c, c_row_stride_, task_.rows_before + row, rows, first_column_, columns_});
        }
      }
    }
  }

 private:
  static std::int64_t end_of(const Panel& panel) { return panel.first + panel.columns; }

  const T* a_of(const Segment& segment) const {
    return static_cast<const T*>(task_.operands[segment.input]) + segment.first * block_->strides.a_k;
  }
  const T* b_of(const Segment& segment) const {
    return static_cast<const T*>(task_.operands[segment.input + 1]) + segment.first * block_->strides.b_k;
  }
  T* buffer_of(const Panel& panel) const {
    return b_buffer_ + (packs_b_ ? (panel.first - first_column_) * product_.depth_ : 0);
  }
  static std::int64_t packed_steps(const Segment& segment) { return round_up(segment.k, NarrowKernels<T>::kGroup); }

  void pack_b() const {
    const Strides& strides = block_->strides;
    const std::int64_t first_panel = packs_b_ ? task_.panels.begin : product_.body_panels_;
    std::int64_t done = 0;
    for (int s = 0; s < count_; done += packed_steps(segments_[s++])) {
      // A few rows at a time are read from end to end, which the processor prefetches well.
      const std::int64_t k = segments_[s].k, run = packs_b_ && strides.b_column == 1 ? kPackRun : k;
      for (std::int64_t i = 0; i < k; i += run) {
        for (std::int64_t p = first_panel; p < task_.panels.end; ++p) {
          const Panel panel = product_.panel(p);
          product_.pack_steps(panel, b_of(segments_[s]) + i * strides.b_k, strides, std::min(run, k - i),
                              buffer_of(panel) + (done + i) * panel.width);
        }
      }
    }
  }

  // Points a_, its strides and the terms' A offsets at a strip, which is copied first if its steps are far apart.
  void select_a(std::int64_t row, std::int64_t rows) {
    const Strides& strides = block_->strides;
    const bool packs = packs_a_ && strides.a_row == 1;
    a_row_stride_ = strides.a_row;
    a_k_stride_ = packs ? kStripRows : strides.a_k;
    std::int64_t done = 0;
    for (int s = 0; s < count_; done += segments_[s++].k) {
      const T* a = a_of(segments_[s]) + row * strides.a_row;
      if (packs) {
        product_.movers_.copy(a, strides.a_k, a_buffer_ + done * kStripRows, kStripRows, segments_[s].k, rows);
        a = a_buffer_ + done * kStripRows;
      }
      if (s == 0) a_ = a;
      terms_[s].a_offset = distance(a_, a);
      terms_[s].k = segments_[s].k;
    }
  }

  // Sets the terms' B offsets for a panel. Returns their base and the stride between steps.
  std::pair<const T*, std::int64_t> select_b(const Panel& panel) {
    if (count_ == 0) return {nullptr, 0};
    if (task_.packed && panel.width > 0) {
      for (int s = 0; s < count_; ++s) terms_[s].b_offset = segments_[s].first * panel.width;
      return {task_.packed + panel.first * round_up(product_.k_, NarrowKernels<T>::kGroup), panel.width};
    }
    if (panel.method == Method::kGrouped || (packs_b_ && panel.width > 0)) {
      std::int64_t done = 0;
      for (int s = 0; s < count_; done += packed_steps(segments_[s++])) terms_[s].b_offset = done * panel.width;
      return {buffer_of(panel), panel.width};
    }
    const T* b = b_of(segments_[0]);
    for (int s = 0; s < count_; ++s) terms_[s].b_offset = distance(b, b_of(segments_[s]));
    return {b + panel.first * block_->strides.b_column, block_->strides.b_k};
  }

  void multiply(const Panel& panel, T* c, std::int64_t rows) {
    const auto [b, b_k_stride] = select_b(panel);
    const MicroProduct product{a_row_stride_, a_k_stride_, b_k_stride,    c_row_stride_,
                               terms_,        count_,      panel.columns, accumulate_};
    switch (panel.method) {
      case Method::kWide:
        return product_.micro_.multiply(product, a_, b, c, rows);
      case Method::kGrouped:
        return product_.narrow_.multiply(product, a_, b, c, rows);
      case Method::kDotRows:
        return product_.narrow_.dot(product, a_, b, c, rows);
      default:
        return multiply_swapped(panel, b, c, rows);
    }
  }

  // Computes the transpose of a panel's product, with B in the place of A.
  void multiply_swapped(const Panel& panel, const T* b, T* c, std::int64_t rows) const {
    std::array<Term, Block::kMostSegments> terms;
    for (int s = 0; s < count_; ++s) terms[s] = {terms_[s].b_offset, terms_[s].a_offset, terms_[s].k};
    MicroProduct product{
        block_->strides.b_column, block_->strides.b_k, a_k_stride_, 1, terms.data(), count_, 1, accumulate_};
    if (panel.method == Method::kDotColumns) {
      for (std::int64_t r = 0; r < rows; ++r) {
        product_.narrow_.dot(product, b, a_ + r * a_row_stride_, c + r * c_row_stride_, panel.columns);
      }
      return;
    }
    constexpr std::int64_t kSide = 64 / sizeof(T), kWidth = MicroKernels<T>::kMostVectors * kSide;
    alignas(kAlignment) T transposed[kSide * kWidth], upright[kWidth * kSide];
    const std::int64_t step = product_.micro_.max_columns();
    product.c_row_stride = kWidth;
    product.accumulate = false;
    for (std::int64_t r = 0; r < rows; r += step, c += step * c_row_stride_) {
      product.columns = static_cast<int>(std::min(step, rows - r));
      product_.micro_.multiply(product, b, a_ + r, transposed, panel.columns);
      product_.movers_.transpose(transposed, kWidth, accumulate_ ? upright : c, accumulate_ ? kSide : c_row_stride_,
                                 panel.columns, product.columns);
      if (accumulate_) product_.movers_.add(upright, kSide, c, c_row_stride_, product.columns, panel.columns);
    }
  }

  const Product& product_;
  const Task<T>& task_;
  const std::int64_t first_column_, columns_, width_;
  const bool packs_a_, packs_b_;
  T *a_buffer_ = nullptr, *b_buffer_ = nullptr;
  std::int64_t c_row_stride_ = 0;

  const Block* block_ = nullptr;
  const Segment* segments_ = nullptr;
  int count_ = 0;
  bool accumulate_ = false;

  const T* a_ = nullptr;
  std::int64_t a_row_stride_ = 0, a_k_stride_ = 0;
  Term terms_[Block::kMostSegments];
};

template <class T>
void Product<T>::compute(const Task<T>& task) const {
  Sweep(*this, task).run();
}

template class Product<float>;
template class Product<double>;

}  // namespace headrace::cpu::matmul
