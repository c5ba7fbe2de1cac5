// The same ops and training steps on each device.
#include "devices.h"

#include <benchmark/benchmark.h>
#include <headrace/headrace.h>

#include <cmath>
#include <random>

namespace headrace::bench {
namespace {

// What one iteration runs.
struct Step {
  std::vector<Output> placeholders;
  std::vector<Tensor> feeds;
  std::vector<Output> fetches;
  std::vector<Node*> targets;

  // An input that is fed from host memory in every iteration.
  Output input(const Tensor& value) {
    feeds.push_back(value);
    return placeholders.emplace_back(placeholder(value.dtype(), value.shape()));
  }
  // Leaves the value on the device, so that an op is timed without a transfer.
  void keep(Output value) { targets.push_back(Variable(zeros_like(value)).assign(value).node); }
  void minimize(train::Optimizer&& optimizer, Output loss) {
    fetches.push_back(loss);
    targets.push_back(optimizer.minimize(loss));
  }
};

Tensor normal(const Shape& shape, double deviation = 1) {
  Tensor tensor(DType::kFloat32, shape);
  std::mt19937 random(shape.count());
  std::normal_distribution<float> distribution(0, static_cast<float>(deviation));
  for (float& value : tensor.values<float>()) value = distribution(random);
  return tensor;
}

Tensor indices(std::int64_t count, std::int32_t limit) {
  Tensor tensor(DType::kInt32, {count});
  std::mt19937 random(count);
  for (std::int32_t& value : tensor.values<std::int32_t>()) value = static_cast<std::int32_t>(random() % limit);
  return tensor;
}

Output resident(const Shape& shape) { return Variable(normal(shape)); }

Output weights(const Shape& shape) {
  return Variable(
      normal(shape, std::sqrt(static_cast<double>(shape[shape.rank() - 1]) / static_cast<double>(shape.count()))));
}

Output dense(Output x, std::int64_t inputs, std::int64_t outputs) {
  return matmul(x, weights({inputs, outputs})) + Variable(zeros({outputs}));
}

Output convolve(Output x, Output filter) { return nn::conv2d(x, filter, {1, 1, 1, 1}, "SAME"); }
Output halve(Output x) { return nn::max_pool(x, {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID"); }

Output loss_of(Step& step, Output logits, std::int64_t batch) {
  return reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(step.input(indices(batch, 10)), logits));
}

void softmax_train(Step& step) {
  const Output logits = dense(step.input(normal({100, 784})), 784, 10);
  step.minimize(train::GradientDescentOptimizer(0.05), loss_of(step, logits, 100));
}

void mlp_train(Step& step) {
  Output h = nn::relu(dense(step.input(normal({128, 784})), 784, 512));
  h = nn::relu(dense(h, 512, 256));
  step.minimize(train::AdamOptimizer(1e-4), loss_of(step, dense(h, 256, 10), 128));
}

void cnn_train(Step& step) {
  Output h = step.input(normal({50, 28, 28, 1}));
  h = halve(nn::relu(convolve(h, weights({5, 5, 1, 32})) + Variable(zeros({32}))));
  h = halve(nn::relu(convolve(h, weights({5, 5, 32, 64})) + Variable(zeros({64}))));
  h = nn::relu(dense(reshape(h, {-1, 3136}), 3136, 1024));
  step.minimize(train::AdamOptimizer(1e-4), loss_of(step, dense(h, 1024, 10), 50));
}

struct Case {
  const char* name;
  void (*build)(Step& step);
};

constexpr Case kCases[] = {
    {"add_2_fed_and_fetched", [](Step& s) { s.fetches = {s.input(normal({2})) + s.input(normal({2}))}; }},
    {"add_4M",
     [](Step& s) {
       s.keep(resident({4096, 1024}) + resident({4096, 1024}));
     }},
    {"tanh_4M",
     [](Step& s) {
       s.keep(tanh(resident({4096, 1024})));
     }},
    {"row_sum_4M",
     [](Step& s) {
       s.keep(reduce_sum(resident({4096, 1024}), 1));
     }},
    {"softmax_4M",
     [](Step& s) {
       s.keep(nn::softmax(resident({4096, 1024})));
     }},
    {"transpose_4M",
     [](Step& s) {
       s.keep(transpose(resident({4096, 1024})));
     }},
    {"random_uniform_4M",
     [](Step& s) {
       s.keep(random_uniform({4096, 1024}));
     }},
    {"gather_4096_rows",
     [](Step& s) {
       s.keep(gather(resident({50000, 128}), s.input(indices(4096, 50000))));
     }},
    {"matmul_256",
     [](Step& s) {
       s.keep(matmul(resident({256, 256}), resident({256, 256})));
     }},
    {"matmul_2048",
     [](Step& s) {
       s.keep(matmul(resident({2048, 2048}), resident({2048, 2048})));
     }},
    {"conv_3x3_64_channels",
     [](Step& s) {
       s.keep(convolve(resident({16, 56, 56, 64}), weights({3, 3, 64, 64})));
     }},
    {"max_pool_64_channels",
     [](Step& s) {
       s.keep(halve(resident({16, 56, 56, 64})));
     }},
    {"softmax_train", softmax_train},
    {"mlp_train", mlp_train},
    {"cnn_train", cnn_train},
};

void measure(benchmark::State& state, const Case& which, const std::string& device_name) {
  const Graph graph;
  const Scope in_graph = as_default(graph), on_device = device("/device:" + device_name);
  Step step;
  which.build(step);
  // A case that cannot run on its device must fail, not be timed on another.
  Session session(graph, {.allow_soft_placement = false});
  session.run(global_variables_initializer());
  const Callable callable = session.make_callable(step.placeholders, step.fetches, step.targets);
  std::vector<Tensor> results(step.fetches.size());
  // Compilation, tuning and graph capture happen in the first runs.
  constexpr int kWarmUps = 4;
  for (int i = 0; i < kWarmUps; ++i) callable.run(step.feeds, results);
  while (state.KeepRunning()) callable.run(step.feeds, results);
}

}  // namespace

std::vector<std::string> register_device_cases() {
  std::vector<std::string> devices;
  for (const DeviceAttributes& found : Session(Graph()).list_devices()) {
    devices.push_back(found.name.substr(found.name.rfind(found.device_type)));
  }
  for (const Case& which : kCases) {
    for (const std::string& name : devices) {
      benchmark::RegisterBenchmark((which.name + ("/" + name)).c_str(), measure, which, name)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return devices;
}

}  // namespace headrace::bench
