// The products that cuBLAS does not offer, such as those of integers.

struct Strides {
  Index batch, row, column;
};

template <class T>
void matmul(const T* a, const T* b, T* out, Index batches, Index m, Index n, Index k, Strides in_a, Strides in_b) {
  Index batch = thread_index();
  const Index column = take_digit(batch, n);
  const Index row = take_digit(batch, m);
  if (batch >= batches) return;
  a += batch * in_a.batch + row * in_a.row;
  b += batch * in_b.batch + column * in_b.column;
  T sum = 0;
  for (Index i = 0; i < k; ++i) sum = Add::of(sum, Mul::of(a[i * in_a.column], b[i * in_b.row]));
  out[thread_index()] = sum;
}
