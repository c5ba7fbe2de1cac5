#pragma once

#include "cpu/conv/loops.h"
#include "cpu/routine.h"
#include "cpu/scratch.h"

namespace headrace::cpu::conv {

// Scratch memory for `count` elements.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index count) : scratch_(count * sizeof(T)) {}
  T* data() const { return scratch_.data<T>(); }

 private:
  Scratch scratch_;
};

// A call's result, [pixels, depth], which goes to memory or to its epilogue.
template <class T>
class Output {
 public:
  Output(const Call& call, Index depth)
      : data_(static_cast<T*>(call.operands[2])), epilogue_(call.epilogue), depth_(depth) {}

  // Whether produce() writes to memory that is too large to be in cache.
  bool is_distant(Index pixels) const { return epilogue_ == nullptr && pixels * depth_ * sizeof(T) > (1U << 20U); }

  void write(const T* block, Index stride, Range pixels, Range columns) const {
    if (epilogue_ == nullptr) {
      loops<T>().copy({block, 0, stride}, {address(pixels, columns), 0, depth_}, 1, pixels.size(), columns.size());
    } else {
      (*epilogue_)({block, stride, pixels.begin, pixels.size(), columns.begin, columns.size()});
    }
  }

  // Has compute(block, stride) fill a block, in its final place if it has one.
  template <class Compute>
  void produce(Range pixels, Range columns, const Compute& compute) const {
    if (epilogue_ == nullptr) return compute(address(pixels, columns), depth_);
    const Buffer<T> block(pixels.size() * columns.size());
    compute(block.data(), columns.size());
    write(block.data(), columns.size(), pixels, columns);
  }

  // Calls produce() for blocks of whole rows that cover the first `pixels`, with compute(block's pixels, block).
  template <class Compute>
  void produce_rows(Index pixels, Workers workers, const Compute& compute) const {
    const Index blocks = std::min(pixels, ceil_div(pixels * depth_, kBlockElements));
    workers.for_each(blocks, [&](Index i) {
      const Range part = part_of(pixels, blocks, i);
      produce(part, {0, depth_}, [&](T* block, Index /*stride*/) { compute(part, block); });
    });
  }

  static constexpr Index kBlockElements = 8192;

 private:
  T* address(Range pixels, Range columns) const { return data_ + pixels.begin * depth_ + columns.begin; }

  T* data_;
  const Epilogue* epilogue_;
  Index depth_;
};

}  // namespace headrace::cpu::conv
