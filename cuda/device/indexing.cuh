// Gathers, scatters and checks: the kernels that can fail.

// Only the first failure of a run is kept.
inline void report(Fault* fault, uint64 source, int64 position, int64 value) {
  if (fault == nullptr || atomicCAS(&fault->source, 0ull, source) != 0) return;
  fault->position = position;
  fault->value = value;
}

inline void check(const bool* condition, Fault* fault, uint64 source) {
  if (thread_index() == 0 && !*condition) report(fault, source, 0, 0);
}

inline bool is_within(int64 index, Index limit) { return index >= 0 && index < limit; }

// The work of one whole block.
template <class I>
void report_first_bad_index(const I* indices, Index count, Index limit, Fault* fault, uint64 source) {
  Index first = count;
  for (Index i = threadIdx.x; i < count; i += kBlockThreads) {
    if (!is_within(indices[i], limit)) first = Min::of(first, i);
  }
  first = Teams{kBlockThreads, 1}.reduce<Min>(first);
  if (threadIdx.x == 0 && first < count) report(fault, source, first, indices[first]);
}

template <class T, class I>
void gather(const T* table, const I* indices, T* out, Index outer, Index rows, Index count, Index inner, Fault* fault,
            uint64 source) {
  if (blockIdx.x == 0) report_first_bad_index(indices, count, rows, fault, source);
  Index rest = thread_index();
  const Index column = take_digit(rest, inner);
  const I row = indices[take_digit(rest, count)];
  if (rest >= outer) return;
  out[thread_index()] = is_within(row, rows) ? table[(rest * rows + Index(row)) * inner + column] : T{};
}

struct Overwrite {
  template <class T>
  static T of(T, T update) {
    return update;
  }
};

// `order` sorts the indices stably. The thread at the start of each run of equal indices applies the whole run.
template <class T, class I, class Op>
void scatter(const I* indices, const int32* order, const T* updates, T* table, Index rows, Index count, Index inner,
             const Fault* fault) {
  Index at = thread_index();
  const Index column = take_digit(at, inner);
  if (at >= count || has_failed(fault)) return;
  const I row = indices[order[at]];
  if (!is_within(row, rows) || (at > 0 && indices[order[at - 1]] == row)) return;
  T* const target = table + Index(row) * inner + column;
  T value = *target;
  for (; at < count && indices[order[at]] == row; ++at) value = Op::of(value, updates[order[at] * inner + column]);
  *target = value;
}
