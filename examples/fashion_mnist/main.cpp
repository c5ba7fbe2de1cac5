// Trains a network with two convolutional layers on Fashion-MNIST, on the GPU if there is one.
#include <fmt/core.h>
#include <headrace/headrace.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>

#include "dataset.h"
#include "progress_bar.h"

namespace {

using namespace headrace;
using namespace fashion_mnist;

constexpr std::int64_t kBatchSize = 100;
constexpr float kPeakLearningRate = 0.003F;
constexpr float kDropoutRate = 0.25F;

struct Model {
  Output images = placeholder(DType::kUInt8, {kUnknown, kSide, kSide}, "images");
  Output labels = placeholder(DType::kUInt8, {kUnknown}, "labels");
  Output learning_rate = placeholder(DType::kFloat32, {}, "learning_rate");
  Output loss, correct_count;
  Node* train_step = nullptr;
};

// Scaled so that signals keep their size through a rectifier.
Variable weights(const std::vector<std::int64_t>& shape) {
  const double fan_in = std::accumulate(shape.begin(), shape.end() - 1, 1.0, std::multiplies<>());
  return Variable(truncated_normal(shape, 0, std::sqrt(2 / fan_in)), {.name = "weights"});
}

Variable biases(std::int64_t count) { return Variable(zeros({count}), {.name = "biases"}); }

Output convolve_and_pool(Output x, std::int64_t channels, std::string_view name) {
  const Scope scope = name_scope(name);
  const Output convolved = nn::conv2d(x, weights({3, 3, x.shape()[3], channels}), {1, 1, 1, 1}, "SAME");
  return nn::max_pool(nn::relu(nn::bias_add(convolved, biases(channels))), {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
}

auto dense_layer(std::int64_t inputs, std::int64_t outputs, std::string_view name) {
  const Scope scope = name_scope(name);
  const Variable w = weights({inputs, outputs}), b = biases(outputs);
  return [w, b](Output x) { return nn::bias_add(matmul(x, w), b); };
}

Model build_model() {
  constexpr std::int64_t kChannels = 64, kFeatures = (kSide / 4) * (kSide / 4) * kChannels, kHidden = 128;
  const Scope on_gpu = device("/gpu:0");
  Model model;
  const Output pixels = reshape(cast(model.images, DType::kFloat32) * (1.0 / 255), {-1, kSide, kSide, 1});
  const Output first = convolve_and_pool(pixels, kChannels / 2, "conv1");
  const Output features = reshape(convolve_and_pool(first, kChannels, "conv2"), {-1, kFeatures});
  const auto hidden_layer = dense_layer(kFeatures, kHidden, "hidden");
  const auto output_layer = dense_layer(kHidden, kClasses, "output");
  const Output hidden = nn::relu(hidden_layer(features));
  const Output classes = cast(model.labels, DType::kInt64);

  const Output training_logits = output_layer(nn::dropout(hidden, kDropoutRate));
  model.loss = reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(classes, training_logits));
  model.train_step = train::AdamOptimizer(model.learning_rate).minimize(model.loss);
  model.correct_count = reduce_sum(cast(equal(argmax(output_layer(hidden), 1), classes), DType::kInt32));
  return model;
}

// Rises over the first twentieth of training, then falls to zero.
float learning_rate_at(double progress) {
  return kPeakLearningRate * static_cast<float>(std::min(progress / 0.05, (1 - progress) / 0.95));
}

std::vector<std::int64_t> row_numbers(const Examples& examples) {
  std::vector<std::int64_t> rows(examples.size());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Examples batch_at(const Examples& examples, std::span<const std::int64_t> rows, std::int64_t start) {
  return examples.select(rows.subspan(start, std::min(kBatchSize, examples.size() - start)));
}

void fit(Session& session, const Model& model, const Examples& examples, int epochs, unsigned seed) {
  std::vector<std::int64_t> rows = row_numbers(examples);
  std::mt19937 random(seed);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    std::shuffle(rows.begin(), rows.end(), random);
    ProgressBar bar(std::cout, isatty(STDOUT_FILENO) != 0, fmt::format("Epoch {}/{}", epoch + 1, epochs),
                    examples.size());
    double total_loss = 0;
    for (std::int64_t done = 0; done < examples.size();) {
      const Examples batch = batch_at(examples, rows, done);
      const float rate = learning_rate_at((epoch + (done + batch.size() / 2.0) / examples.size()) / epochs);
      const Feeds feeds = {{model.images, batch.images}, {model.labels, batch.labels}, {model.learning_rate, rate}};
      total_loss += session.run({model.loss}, feeds, {model.train_step})[0].item<float>() * batch.size();
      done += batch.size();
      bar.update(done, total_loss / done);
    }
  }
}

double accuracy(Session& session, const Model& model, const Examples& examples) {
  const std::vector<std::int64_t> rows = row_numbers(examples);
  double correct = 0;
  for (std::int64_t start = 0; start < examples.size(); start += kBatchSize) {
    const Examples batch = batch_at(examples, rows, start);
    const Feeds feeds = {{model.images, batch.images}, {model.labels, batch.labels}};
    correct += session.run(model.correct_count, feeds).item<std::int32_t>();
  }
  return correct / examples.size();
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  int epochs = 6;
  unsigned seed = 1;
  CLI::App app("Trains a convolutional network on Fashion-MNIST.");
  app.add_option("--data", folder, "The folder with the data set's four .gz files")->capture_default_str();
  app.add_option("--epochs", epochs, "Passes over the training set")->check(CLI::Range(1, 1000))->capture_default_str();
  app.add_option("--seed", seed, "Fixes the weights, the dropout and the order of examples")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  try {
    const Examples training = read_examples(folder, "train"), test = read_examples(folder, "t10k");
    set_random_seed(seed);
    const Model model = build_model();
    Session session({.log_device_placement = true});
    session.run(global_variables_initializer());
    fit(session, model, training, epochs, seed);
    std::cout << fmt::format("Test accuracy: {:.2f}% of {} images\n", 100 * accuracy(session, model, test),
                             test.size());
  } catch (const std::exception& error) {
    std::cerr << "fashion_mnist: " << error.what() << '\n';
    return 1;
  }
}
