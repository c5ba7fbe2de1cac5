find_package(benchmark REQUIRED)

add_executable(headrace_bench devices.cpp graph_size.cpp main.cpp)
target_link_libraries(headrace_bench PRIVATE Headrace::headrace benchmark::benchmark fmt::fmt)
