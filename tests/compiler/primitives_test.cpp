// Random programs of views, maps, reductions and products, against a naive evaluation in float64.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "compiler/compile.h"
#include "core/memory.h"
#include "cpu/executable.h"

namespace headrace::ir {
namespace {

std::int64_t count_of(const Extents& shape) { return Shape(shape).count(); }

// A value of the program, and what it should be.
struct Both {
  Value value;
  Extents shape;
  std::vector<double> expected;

  // Position 0 stands in along axes of size 1.
  std::size_t index(const Extents& position) const {
    std::int64_t flat = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : position[axis]);
    return flat;
  }
  double at(const Extents& position) const { return expected[index(position)]; }
};

template <class Visit>
void for_each_position(const Extents& shape, const Visit& visit) {
  Extents position(shape.size());
  for (std::int64_t left = count_of(shape); left > 0; --left) {
    visit(position);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++position[axis] == shape[axis];) position[axis] = 0;
  }
}

template <class Element>
Both tabulate(Value value, const Element& element) {
  Both both{value};
  for (const Dim& dim : value.shape()) both.shape.push_back(dim.hint());
  for_each_position(both.shape, [&](const Extents& position) { both.expected.push_back(element(position)); });
  return both;
}

class RandomProgram {
 public:
  RandomProgram(unsigned seed, Compilation& compilation)
      : dtype_(seed % 2 == 0 ? DType::kFloat32 : DType::kFloat64),
        random_(seed),
        compilation_(compilation),
        builder_(compilation.builder()) {
    static constexpr std::array<std::array<std::int64_t, 3>, 8> kShapes = {
        {{3, 4, 5}, {2, 1, 4100}, {700, 2, 7}, {70, 3, 67}, {8, 33, 40}, {1, 1, 9}, {130, 20, 1}, {4, 700, 3}}};
    const auto& shape = kShapes[below(kShapes.size())];
    values_.push_back(argument({shape.begin(), shape.end()}, Role::kVariable));
    values_.push_back(argument({shape.begin(), shape.end()}, Role::kFeed));
    for (int i = 0; i < 9; ++i) values_.push_back(next(pick()));
    for (const Both& result : {values_.back(), pick(), pick()}) {
      builder_.result(result.value);
      results.push_back(result);
    }
    const auto same_shape = [&](const Both& both) { return both.shape == values_[0].shape; };
    stored = *std::find_if(values_.rbegin(), values_.rend(), same_shape);
    builder_.store(values_[0].value, stored.value);
  }

  std::vector<Tensor> arguments;
  Extents symbol_inputs;
  std::vector<Both> results;
  Both stored;

 private:
  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  Both pick() { return values_[values_.size() - 1 - std::min(below(values_.size()), below(values_.size()))]; }

  Both argument(const Extents& shape, Role role) {
    Dims dims(shape.begin(), shape.end());
    symbol_inputs.push_back(shape[0]);
    dims[0] = compilation_.symbols().extent(shape[0]);
    Both both = tabulate(builder_.argument(dtype_, dims, role),
                         [&](const Extents&) { return static_cast<double>(below(2001)) / 1000 - 1; });
    arguments.push_back(Tensor(both.expected, shape).cast(dtype_));
    return both;
  }

  // Another value that broadcasts to the shape of `x`.
  Both partner(const Both& x) {
    for (int tries = 0; tries < 3; ++tries) {
      Both other = pick();
      if (std::equal(x.shape.begin(), x.shape.end(), other.shape.begin(),
                     [](auto a, auto b) { return a == b || b == 1; }))
        return other;
    }
    Extents shape = x.shape;
    shape[below(3)] = 1;
    return argument(shape, Role::kFeed);
  }

  Both reduce(const Both& x) {
    const std::int64_t mask = 1 + below(7);
    Axes axes;
    for (int axis = 0; axis < 3; ++axis) {
      if ((mask >> axis) % 2 == 1) axes.push_back(axis);
    }
    const bool sum = below(3) > 0;
    Both out = tabulate(builder_.reduce(sum ? MapOp::kAdd : MapOp::kMax, x.value, axes, true),
                        [&](const Extents&) { return sum ? 0 : -INFINITY; });
    for_each_position(x.shape, [&](const Extents& position) {
      double& element = out.expected[out.index(position)];
      element = sum ? element + x.at(position) : std::max(element, x.at(position));
    });
    return out;
  }

  Both product(const Both& x) {
    if (x.shape[2] > 70) return reduce(x);
    const Dim rows = x.value.dim(0) * x.value.dim(1);
    const Value flat = builder_.reshape(x.value, {rows, x.value.dim(2)});
    if (below(2) == 0 && x.shape[2] <= 7) {
      const Value square = builder_.matmul(builder_.transpose(flat, {1, 0}), flat);
      return tabulate(builder_.reshape(square, {1, flat.dim(1), flat.dim(1)}), [&](const Extents& p) {
        double sum = 0;
        for (std::size_t i = 0; i < x.expected.size(); i += x.shape[2])
          sum += x.expected[i + p[1]] * x.expected[i + p[2]];
        return sum;
      });
    }
    const Both weights = argument({1, x.shape[2], 1 + below(3)}, Role::kVariable);
    const Value matrix = builder_.reshape(weights.value, {weights.shape[1], weights.shape[2]});
    return tabulate(builder_.matmul(x.value, matrix), [&](const Extents& p) {
      double sum = 0;
      for (std::int64_t k = 0; k < x.shape[2]; ++k)
        sum += x.at({p[0], p[1], k}) * weights.expected[k * weights.shape[2] + p[2]];
      return sum;
    });
  }

  Both next(const Both& x) {
    const int axis = static_cast<int>(below(3));
    switch (below(12)) {
      case 0:
        return tabulate(map(MapOp::kTanh, x.value), [&](const Extents& p) { return std::tanh(x.at(p)); });
      case 1: {
        Axes order{0, 1, 2};
        std::shuffle(order.begin(), order.end(), random_);
        return tabulate(builder_.transpose(x.value, order), [&](const Extents& p) {
          Extents from(3);
          for (int i = 0; i < 3; ++i) from[order[i]] = p[i];
          return x.at(from);
        });
      }
      case 2: {
        const std::int64_t step = std::array{1, 2, -1}[below(3)],
                           begin = step < 0 ? x.shape[axis] - 1 : x.shape[axis] / 3;
        const std::int64_t count = step < 0 ? x.shape[axis] : ceil_div(x.shape[axis] - begin, step);
        return tabulate(builder_.slice(x.value, axis, begin, count, step), [&](Extents p) {
          p[axis] = begin + p[axis] * step;
          return x.at(p);
        });
      }
      case 3: {
        Dims shape = x.value.shape();
        std::swap(shape[axis], shape[(axis + 1) % 3]);
        std::size_t flat = 0;
        return tabulate(builder_.reshape(x.value, shape), [&](const Extents&) { return x.expected[flat++]; });
      }
      case 4:
        if (count_of(x.shape) > 15000) return reduce(x);
        return tabulate(builder_.concat({x.value, -x.value}, axis), [&](Extents p) {
          const double sign = p[axis] < x.shape[axis] ? 1 : -1;
          p[axis] %= x.shape[axis];
          return sign * x.at(p);
        });
      case 5:
      case 6:
        return reduce(x);
      case 7:
        return product(x);
      case 8: {
        Dims shape{1, 1, 1};
        shape[axis] = x.value.dim(axis);
        const Value counts = builder_.reshape(builder_.iota(dtype_, shape[axis]), shape);
        return tabulate(x.value + counts * 0.001,
                        [&](const Extents& p) { return x.at(p) + static_cast<double>(p[axis]) * 0.001; });
      }
      default: {
        const Both y = partner(x);
        if (below(2) == 0) return tabulate(y.value - x.value, [&](const Extents& p) { return y.at(p) - x.at(p); });
        return tabulate(x.value * y.value, [&](const Extents& p) { return x.at(p) * y.at(p); });
      }
    }
  }

  DType dtype_;
  std::mt19937 random_;
  Compilation& compilation_;
  Builder& builder_;
  std::vector<Both> values_;
};

void expect_close(const Tensor& got, const Both& want) {
  ASSERT_EQ(got.shape(), Shape(want.shape));
  double largest = 1, worst = 0;
  const Tensor widened = got.cast(DType::kFloat64);
  const double* values = widened.values<double>().data();
  for (std::size_t i = 0; i < want.expected.size(); ++i) {
    largest = std::max(largest, std::abs(want.expected[i]));
    const double error = std::abs(values[i] - want.expected[i]);
    if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
  }
  EXPECT_LE(worst, (got.dtype() == DType::kFloat32 ? 1e-3 : 1e-9) * largest);
}

TEST(Primitives, RandomProgramsMatchANaiveEvaluation) {
  const std::vector<std::vector<std::string>> disabled = {{}, {}, {}, {"fuse"}, {"all"}};
  const char* more = std::getenv("HEADRACE_TEST_SEEDS");
  for (unsigned seed = 0; seed < (more != nullptr ? std::stoul(more) : 150); ++seed) {
    Compilation compilation;
    RandomProgram random(seed, compilation);
    const Passes passes({disabled[seed % disabled.size()]}, nullptr);
    compilation.finish({}, passes, cpu::evaluator());
    const cpu::Executable executable(compilation.bind(random.symbol_inputs).value(), passes,
                                     cpu::make_packed_weights());
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(executable.program()));
    std::vector<cpu::Argument> arguments;
    for (Tensor& argument : random.arguments) arguments.push_back({argument.data(), arguments.size() + 1});
    std::vector<Tensor> results;
    std::vector<void*> addresses;
    for (const Result& result : executable.program().results) {
      results.push_back(result.same_as_argument >= 0 ? random.arguments[result.same_as_argument]
                                                     : Tensor(result.dtype, result.shape));
      addresses.push_back(results.back().data());
    }
    executable.run(arguments, addresses, allocate_host(executable.arena_bytes()).get(), cpu::Workers(3));
    for (std::size_t i = 0; i < results.size(); ++i)
      expect_close(results[i].reshaped(random.results[i].shape), random.results[i]);
    expect_close(random.arguments[0], random.stored);
    if (HasFailure()) return;
  }
}

}  // namespace
}  // namespace headrace::ir
