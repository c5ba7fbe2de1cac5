#include <headrace/headrace.h>

#include <iostream>

#include "soft_threshold.h"

int main() {
  using namespace headrace;
  const Output x = constant({-3.0, -0.5, 0.25, 2.0});
  const Output y = soft_threshold(x, 1.0);
  const Output slope = gradients(y, {x})[0];
  Session session({.log_device_placement = true});
  const std::vector<Tensor> results = session.run({y, slope});
  std::cout << "y: " << results[0] << "\ndy/dx: " << results[1] << '\n';
}
