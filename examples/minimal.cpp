#include <headrace/headrace.h>

#include <iostream>

int main() {
  using namespace headrace;
  const Scope on_gpu = device("/gpu:0");  // Falls back to the CPU if there is no GPU.
  const Output a = constant({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  const Output b = constant({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}});
  Session session({.log_device_placement = true});
  std::cout << session.run(matmul(a, b)) << '\n';
}
