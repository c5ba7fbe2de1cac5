#pragma once

#include <cstdint>

namespace headrace::cpu::matmul {

// Moves a block of `rows` x `columns`, as the source sees it. Strides count elements.
template <class T>
using Mover = void (*)(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride, std::int64_t rows,
                       std::int64_t columns);

template <class T>
struct Movers {
  Mover<T> copy, add, transpose;
};

// Those of the current Highway target, for float or double.
template <class T>
const Movers<T>& movers();
template <>
const Movers<float>& movers();
template <>
const Movers<double>& movers();

}  // namespace headrace::cpu::matmul
