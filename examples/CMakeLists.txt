find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(minimal minimal.cpp)
target_link_libraries(minimal PRIVATE Headrace::headrace)

add_library(fashion_mnist_parts STATIC fashion_mnist/dataset.cpp fashion_mnist/progress_bar.cpp)
target_link_libraries(fashion_mnist_parts PUBLIC Headrace::headrace fmt::fmt ZLIB::ZLIB)

add_executable(fashion_mnist fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE fashion_mnist_parts CLI11::CLI11)
