#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace headrace {

// TensorFlow's status codes, with its numbers.
enum class Code {
  kOk = 0,
  kCancelled,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

// Every failure that Headrace reports.
class Error : public std::exception {
 public:
  Error(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  Code code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // The name of the node that failed, or empty.
  const std::string& node() const { return node_; }
  // Adds the node, and the line that built it, to the message. The first node named is kept.
  void attribute_to(std::string_view op, std::string_view node, std::string_view location);

 private:
  Code code_;
  std::string message_;
  std::string node_;
};

// A shape or value that an op cannot take, found while a graph is built.
class ValueError : public Error {
 public:
  explicit ValueError(std::string message) : Error(Code::kInvalidArgument, std::move(message)) {}
};

// An element type that an op cannot take.
class TypeError : public Error {
 public:
  explicit TypeError(std::string message) : Error(Code::kInvalidArgument, std::move(message)) {}
};

}  // namespace headrace
