if(HEADRACE_EXAMPLES)
  headrace_test(examples fashion_mnist_parts)
endif()
