#include "fixture.h"
#include "headrace/train.h"

namespace headrace {
namespace {

struct TwoGpus : RuntimeTest {
  TwoGpus() : RuntimeTest(2) {}
  const FakeGpuCounts& counts = gpus.counts();
};

Output on(std::string_view name, const std::function<Output()>& build) {
  const Scope placed = device(name);
  return build();
}

TEST_F(TwoGpus, TheConfigChoosesTheDevices) {
  EXPECT_EQ(Session(graph).list_devices().size(), 3);
  EXPECT_EQ(Session(graph, {.device_count = {{"CPU", 2}, {"GPU", 0}}}).list_devices().back().name,
            "/job:localhost/replica:0/task:0/device:CPU:1");
  const auto devices =
      Session(graph, {.device_count = {{"GPU", 1}}, .gpu_options = {.visible_device_list = "1,0"}}).list_devices();
  ASSERT_EQ(devices.size(), 2);
  EXPECT_EQ(devices[1].physical_device_desc,
            "device: 1, name: Fake GPU, pci bus id: 0000:02:00.0, compute capability: 9.0");
  for (const char* list : {"2", "0,0", "0,", "x", "-1"}) {
    EXPECT_FAILS(Session(graph, {.gpu_options = {.visible_device_list = list}}), kInvalidArgument,
                 "visible_device_list");
  }
  EXPECT_FAILS(Session(graph, {.device_count = {{"CPU", 0}}}), kNotFound,
               "No CPU devices are available in this process");
}

TEST_F(TwoGpus, ATensorCrossesEachBoundaryOnce) {
  const Output x = placeholder(kFloat, {kUnknown});
  const Output a = on("/gpu:0", [&] { return x + x; });
  const Output b = on("/gpu:1", [&] { return a * a + a; });
  const Output c = on("/cpu:0", [&] { return b - 1; });
  const Output d = on("/gpu:0", [&] { return c + a; });
  for (float i = 0; i < 20; ++i) EXPECT_EQ(floats(d, {{x, Floats(100, i)}}), Floats(100, 4 * i * i + 4 * i - 1));
  EXPECT_EQ(measure({d}, {{x, Floats{1}}}).device_copies, 5);
}

TEST_F(TwoGpus, AShapeIsNeverCopied) {
  const Output x = placeholder(kFloat, {kUnknown});
  const Output y = on("/gpu:1", [&] { return fill(shape(on("/gpu:0", [&] { return x * 2; })), 3.0F); });
  EXPECT_EQ(floats(y, {{x, Floats(4)}}), Floats(4, 3));
  EXPECT_EQ(measure({y}, {{x, Floats(4)}}).device_copies, 2);
  EXPECT_EQ(measure({shape(x)}, {{x, Floats(4)}}).device_copies, 0);
}

TEST_F(TwoGpus, AConstantIsUploadedOnce) {
  const Output x = placeholder(kFloat, {kUnknown, 1});
  Floats elements(1000);
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<float>(i);
  const Output table = constant(elements);
  for (const int rows : {2, 3}) {
    for (const Output y : {x + table, x * table}) session().run(y, {{x, Tensor::zeros(kFloat, {rows, 1})}});
  }
  EXPECT_EQ(counts.uploaded_bytes, 4000 + 2 * (8 + 12));
}

// Two towers that meet in the loss.
struct Model {
  explicit Model(std::string_view where) {
    const Scope placed = device(where);
    const auto layer = [](Output input, int seed) {
      return tanh(matmul(input, Variable(random_normal({8, 8}, 0, 0.5, kFloat, seed))));
    };
    loss = reduce_mean(square(layer(layer(x, 1), 2) - layer(layer(x, 3), 4)));
    step = train::GradientDescentOptimizer(0.1).minimize(loss);
  }
  Output x = placeholder(kFloat, {kUnknown, 8});
  Output loss;
  Node* step;
};

TEST_F(TwoGpus, TrainingReplaysACaptureWithOneWaitAndMatchesTheCpu) {
  const Model on_gpu("/gpu:0"), on_cpu("/cpu:0");
  initialize();
  const Output batch = on("/cpu:0", [] { return random_normal({4, 8}, 0, 1, kFloat, 5); });
  for (int i = 0; i < 12; ++i) {
    const Tensor fed = session().run(batch);
    const std::int64_t waits = counts.waits, uploaded = counts.uploaded_bytes, downloaded = counts.downloaded_bytes;
    const float loss = numbers({on_gpu.loss}, {{on_gpu.x, fed}}, {on_gpu.step})[0];
    EXPECT_NEAR(loss, numbers({on_cpu.loss}, {{on_cpu.x, fed}}, {on_cpu.step})[0], 1e-5);
    if (i == 0) continue;
    EXPECT_EQ(counts.waits - waits, 1);
    EXPECT_EQ(counts.uploaded_bytes - uploaded, fed.bytes());
    EXPECT_EQ(counts.downloaded_bytes - downloaded, sizeof(float));
  }
  EXPECT_EQ(counts.captures, 1);
  EXPECT_EQ(counts.replays, 11);
  EXPECT_GT(counts.side_stream_launches, 0);
}

TEST_F(TwoGpus, ACaptureIsDroppedWhenItsMemoryMoves) {
  const Variable w(ones({4, 4}), {.validate_shape = false});
  const Output y = reduce_sum(matmul(matmul(matmul(w, w), w), w));
  const Output big = placeholder(kFloat, {200, 200});
  initialize();
  const auto expect_recapture = [&](float value, int captures) {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(number(y), value);
    EXPECT_EQ(counts.captures, captures);
  };
  expect_recapture(1024, 1);
  // The write finds a snapshot alive, and so moves the variable.
  EXPECT_EQ(numbers({later(constant(1.0F)) * reduce_sum(w * later(constant(1.0F)))}, {}, {w.assign(w * 2).node}),
            Floats{16});
  expect_recapture(16384, 2);
  session().run(matmul(matmul(big, big), big), {{big, Tensor::zeros(kFloat, {200, 200})}});
  expect_recapture(16384, 3);
}

TEST_F(TwoGpus, ABadIndexGivesTheCpusError) {
  const Output indices = placeholder(kInt, {3});
  const Variable table(ones({4, 4}));
  const Output update = table.assign_add(matmul(
      gather(table, indices), matmul(gather(table, {0, 1, 2}), table) + cast(reduce_sum(indices), kFloat), true));
  const auto error_of = [&](Session& of) {
    of.run(table.initializer());
    of.run(update, {{indices, Ints{0, 1, 2}}});
    const Floats before = of.run(update, {{indices, Ints{0, 1, 2}}}).to_vector<float>();
    try {
      of.run(update, {{indices, Ints{0, 9, -1}}});
    } catch (const Error& error) {
      EXPECT_EQ(of.run(table).to_vector<float>(), before);
      return std::string(error.what());
    }
    return std::string();
  };
  Session cpu_only(graph, {.device_count = {{"GPU", 0}}});
  const std::string expected = error_of(cpu_only);
  EXPECT_NE(expected.find('9'), std::string::npos);
  EXPECT_EQ(error_of(session()), expected);
  EXPECT_EQ(counts.replays, 2);
}

TEST_F(TwoGpus, MemoryIsCappedAndReturnedOnClose) {
  config.gpu_options.per_process_gpu_memory_fraction = 0.001;
  const Output count = placeholder(kInt, {1});
  const Variable v(fill(count, 1.0F), {.validate_shape = false});
  EXPECT_FAILS(session().run(v.initializer(), {{count, Ints{1 << 20}}}), kResourceExhausted, "fake GPU");
  session().run(v.initializer(), {{count, Ints{1000}}});
  const Callable kept = session().make_callable({}, {reduce_sum(v)});
  std::vector<Tensor> results(1);
  kept.run({}, results);
  EXPECT_GE(counts.held_bytes, 4000);
  session().close();
  EXPECT_EQ(counts.held_bytes, 0);
  EXPECT_EQ(results[0].item<float>(), 1000);
}

}  // namespace
}  // namespace headrace
