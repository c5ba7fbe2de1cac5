#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "handles.h"
#include "headrace/gradients.h"
#include "headrace/variables.h"

// Conversions between Python's values and the engine's. Unlike nanobind's type casters they may throw, so a bad
// argument gets a message of its own.
namespace headrace::python {

// None becomes an empty string, kInvalid, an unknown shape, no Gradient or an empty optional.
void read(nb::handle source, bool& value);
void read(nb::handle source, int& value);
void read(nb::handle source, std::int64_t& value);
void read(nb::handle source, double& value);
void read(nb::handle source, std::string_view& value);
void read(nb::handle source, std::string& value);
void read(nb::handle source, DType& value);
void read(nb::handle source, PartialShape& value);
void read(nb::handle source, Tensor& value);
void read(nb::handle source, Node*& value);
void read(nb::handle source, Output& value);
void read(nb::handle source, Gradient& value);
// `...` is an operand that is left out.
void read(nb::handle source, Operand& value);
// Values that are not yet tensors take the graph and type of the first that is.
void read(nb::handle source, std::vector<Output>& values);
inline void read(nb::handle source, nb::handle& value) { value = source; }

template <class T>
T from_python(nb::handle source);

template <class T>
void read(nb::handle source, std::optional<T>& value) {
  if (!source.is_none()) value = from_python<T>(source);
}

template <class T>
void read(nb::handle source, std::vector<T>& values) {
  for (const nb::handle item : source) values.push_back(from_python<T>(item));
}

template <class T>
T from_python(nb::handle source) {
  T value{};
  read(source, value);
  return value;
}

template <>
Graph from_python(nb::handle source);
template <>
Variable from_python(nb::handle source);

nb::object to_python(const Graph& graph);
nb::object to_python(Node* node);
nb::object to_python(Output output);
nb::object to_python(DType dtype);
nb::object to_python(const PartialShape& shape);  // None, or a list with None for an unknown extent.
nb::object to_python(const Tensor& tensor);
nb::object to_python(const Variable& variable);
nb::object to_python(const Gradient& gradient);

// Numbers, strings, Python objects and bound classes.
template <class T>
nb::object to_python(const T& value) {
  return nb::cast(value);
}

template <class First, class Second>
nb::object to_python(const std::pair<First, Second>& pair) {
  return nb::make_tuple(to_python(pair.first), to_python(pair.second));
}

template <class T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}

template <class T>
nb::object to_python(const std::vector<T>& values) {
  nb::list items;
  for (const T& value : values) items.append(to_python(value));
  return items;
}

// Exposes a function of `count` positional arguments. The nodes that it adds record the user's line of Python.
void define(nb::module_& module, const char* name, std::size_t count, std::function<nb::object(const nb::args&)> call);

template <class Result, class... Arguments, std::size_t... kPositions>
nb::object call_with(Result (*function)(Arguments...), [[maybe_unused]] const nb::args& given,
                     std::index_sequence<kPositions...>) {
  // Braces convert the arguments in order, which decides the order of the nodes that they add.
  [[maybe_unused]] std::tuple<std::decay_t<Arguments>...> arguments{
      from_python<std::decay_t<Arguments>>(given[kPositions])...};
  if constexpr (std::is_void_v<Result>) {
    function(std::move(std::get<kPositions>(arguments))...);
    return nb::none();
  } else {
    return to_python(function(std::move(std::get<kPositions>(arguments))...));
  }
}

// Python's wrappers supply the names and defaults of the arguments.
template <class Result, class... Arguments>
void define(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  define(module, name, sizeof...(Arguments), [function](const nb::args& given) {
    return call_with(function, given, std::index_sequence_for<Arguments...>());
  });
}

}  // namespace headrace::python
