#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "headrace/headrace.h"

namespace headrace {
namespace {

using ::testing::HasSubstr;

// Inputs that an op must refuse: while it is built if their shapes are known, else when it runs.
struct Misuse {
  std::vector<Shape> shapes;
  Output (*build)(Output, Output);
  const char* message;
};

const Misuse kMisuses[] = {
    {{{2, 3}, {4}}, [](Output x, Output y) { return x + y; }, "[2,3] vs. [4]"},
    {{{2, 3}, {4, 5}}, [](Output x, Output y) { return matmul(x, y); }, "[2,3]"},
    {{{3}, {3, 5}},
     [](Output x, Output y) {
       return apply_op("MatMul", {x, y});
     },
     "rank 2"},
    {{{2, 3}, {2, 1}},
     [](Output x, Output y) {
       return add_n({x, y});
     },
     "[2,3] and [2,1]"},
    {{{2, 3}, {4, 3}},
     [](Output x, Output y) {
       return concat({x, y}, 1);
     },
     "[4,3]"},
    {{{2, 3}, {3}},
     [](Output x, Output y) {
       return concat({x, y}, 1);
     },
     "[3]"},
    {{{2, 3}, {3, 2}},
     [](Output x, Output y) {
       return stack({x, y});
     },
     "[2,3] and [3,2]"},
    {{{2, 3}, {1}}, [](Output x, Output y) { return nn::bias_add(x, y); }, "[1]"},
    {{{2, 3}, {2, 4}}, [](Output x, Output y) { return nn::softmax_cross_entropy_with_logits(x, y); }, "[2,4]"},
    {{{1, 4, 4, 3}, {2, 2, 2, 4}},
     [](Output x, Output y) {
       return nn::conv2d(x, y, {1, 1, 1, 1}, "SAME");
     },
     "[2,2,2,4]"},
    {{{1, 2, 2, 1}, {3, 3, 1, 1}},
     [](Output x, Output y) {
       return nn::conv2d(x, y, {1, 1, 1, 1}, "VALID");
     },
     "not fit"},
    {{{1, 2, 2, 1}},
     [](Output x, Output) {
       return nn::max_pool(x, {1, 2, 2, 1}, {1, 0, 1, 1}, "SAME");
     },
     "strides"},
    {{{1, 2, 2, 1}},
     [](Output x, Output) {
       return nn::avg_pool(x, {1, 2, 2, 1}, {1, 1, 1, 1}, "same");
     },
     "'same'"},
    {{{2, 3}},
     [](Output x, Output) {
       return reshape(x, {4, -1});
     },
     "[2,3] (6 elements) to [4,-1]"},
    {{{2, 3}},
     [](Output x, Output) {
       return reshape(x, {-1, -1});
     },
     "one -1"},
    {{{2, 3}}, [](Output x, Output) { return reduce_sum(x, 2); }, "axis 2"},
    {{{2, 3}},
     [](Output x, Output) {
       return transpose(x, {0, 0});
     },
     "permutation"},
    {{{2, 3}}, [](Output x, Output) { return squeeze(x, {1}); }, "[2,3]"},
    {{{2, 3}}, [](Output x, Output) { return split(x, 2, 1)[0]; }, "2 equal parts"},
    {{{2, 3}},
     [](Output x, Output) {
       return split(x, {4, -1}, 1)[0];
     },
     "[4,-1]"},
    {{{2, 3}}, [](Output x, Output) { return unstack(x, 0, 3)[0]; }, "[2,3]"},
    {{{2, 3}},
     [](Output x, Output) {
       return slice(x, {1, 1}, {1, 3});
     },
     "does not fit"},
    {{{2, 3}}, [](Output x, Output) { return strided_slice(x, {2}, {3}, {1}, {.shrink_axis = 1}); }, "index 2"},
    {{{2, 3}}, [](Output x, Output) { return strided_slice(x, {0}, {1}, {0}); }, "stride"},
    {{{2}},
     [](Output x, Output) {
       return strided_slice(x, {0, 0}, {1, 1});
     },
     "too many indices"},
    {{{2, 3}},
     [](Output x, Output) {
       return pad(x, {{0, -1}, {0, 0}});
     },
     "-1"},
    {{{2, 3}}, [](Output x, Output) { return tile(x, {2}); }, "multiples"},
    {{{2, 3}},
     [](Output x, Output) {
       return broadcast_to(x, {2, 1});
     },
     "[2,3]"},
    {{{2, 3}}, [](Output x, Output) { return nn::top_k(x, 4).first; }, "top 4 of 3"},
    {{{}}, [](Output x, Output) { return nn::softmax(x); }, "logits"},
    {{{}},
     [](Output x, Output) {
       return fill({2, -3}, x);
     },
     "negative"},
    {{{}}, [](Output x, Output) { return gather(x, 0); }, "axis 0"},
};

template <class Exception = Error>
std::string failure_of(const std::function<void()>& action) {
  const Scope in_graph = as_default(Graph());
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "no error";
}

TEST(OpErrors, KnownShapesAreRefusedWhileBuilding) {
  for (const Misuse& misuse : kMisuses) {
    const auto build = [&] {
      misuse.build(placeholder(DType::kFloat32, misuse.shapes.front()),
                   placeholder(DType::kFloat32, misuse.shapes.back()));
    };
    EXPECT_THAT(failure_of<ValueError>(build), HasSubstr(misuse.message));
  }
}

TEST(OpErrors, UnknownShapesAreRefusedWhenRun) {
  for (const Misuse& misuse : kMisuses) {
    const auto run = [&] {
      const Output x = placeholder(DType::kFloat32);
      const Output y = placeholder(DType::kFloat32);
      Session().run(misuse.build(x, y), {{x, Tensor::zeros(DType::kFloat32, misuse.shapes.front())},
                                         {y, Tensor::zeros(DType::kFloat32, misuse.shapes.back())}});
    };
    EXPECT_THAT(failure_of(run), HasSubstr(misuse.message));
  }
}

TEST(OpErrors, BadValuesFailTheRun) {
  const auto failure_with = [](int value, Output (*build)(Output)) {
    return failure_of([&] {
      const Output x = placeholder(DType::kInt32, {});
      Session().run(build(x), {{x, value}});
    });
  };
  EXPECT_THAT(failure_with(0, [](Output x) { return floordiv(7, x); }), HasSubstr("division by zero"));
  EXPECT_THAT(failure_with(0, [](Output x) { return 7 % x; }), HasSubstr("division by zero"));
  EXPECT_THAT(failure_with(-1, [](Output x) { return pow(2, x); }), HasSubstr("negative"));
  EXPECT_THAT(failure_with(3, [](Output x) { return gather({1, 2, 3}, x); }), HasSubstr("GatherV2"));
  EXPECT_THAT(failure_with(0, [](Output x) { return range(0, 5, x); }), HasSubstr("delta"));
  EXPECT_THAT(failure_with(-2, [](Output x) { return zeros({x, 2}); }), HasSubstr("negative"));
  EXPECT_THAT(failure_with(1 << 30, [](Output x) { return zeros({x, x, x}); }), HasSubstr("Fill"));
  EXPECT_THAT(failure_with(0, [](Output x) { return argmax(zeros({x, 2})); }), HasSubstr("empty"));
  EXPECT_THAT(failure_with(0, [](Output x) { return random_uniform({2}, 0, x, DType::kInt32); }), HasSubstr("maxval"));
  EXPECT_THAT(failure_with(2,
                           [](Output x) {
                             return unsorted_segment_sum({1, 2}, {0, x}, 2);
                           }),
              HasSubstr("num_segments"));
  EXPECT_THAT(failure_with(3,
                           [](Output x) {
                             return nn::sparse_softmax_cross_entropy_with_logits({0, x}, zeros({2, 3}));
                           }),
              HasSubstr("label"));
}

TEST(OpErrors, TypesAreCheckedWhileBuilding) {
  EXPECT_THAT(failure_of<TypeError>([] { constant(1.0) + constant(1); }),
              HasSubstr("int32, which does not match float32"));
  EXPECT_THAT(failure_of<TypeError>([] { constant(1) * 0.5; }), HasSubstr("expected int32"));
  EXPECT_THAT(failure_of<TypeError>([] { constant(300, DType::kUInt8); }), HasSubstr("300"));
  EXPECT_THAT(failure_of<TypeError>([] { exp(constant(1)); }), HasSubstr("cannot be int32"));
  EXPECT_THAT(failure_of<TypeError>([] { apply_op("AssignAdd", {constant(1), 1}); }), HasSubstr("must be a variable"));
}

}  // namespace
}  // namespace headrace
