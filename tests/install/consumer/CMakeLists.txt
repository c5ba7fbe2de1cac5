cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

find_package(Headrace 0.1 REQUIRED)
add_executable(minimal minimal.cpp)
target_link_libraries(minimal PRIVATE Headrace::headrace)
