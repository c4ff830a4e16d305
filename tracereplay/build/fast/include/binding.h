// Binds functions to Python without compiling pybind11 for each extension.
//
// The conversions are still pybind11's and torch's own: binding_runtime.cpp holds them ready for
// the types listed here. Any other type fails to compile, and that file is built with pybind11.
#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#define TRACEREPLAY_FOR_EACH_TYPE(X)                                                           \
  X(bool) X(int) X(unsigned) X(long) X(unsigned long) X(long long) X(float) X(double)          \
  X(std::string) X(at::Tensor) X(std::optional<at::Tensor>) X(std::optional<long>)             \
  X(std::optional<double>) X(std::vector<at::Tensor>) X(std::vector<int>) X(std::vector<long>) \
  X(std::vector<float>) X(std::vector<double>)

namespace tracereplay {

struct Object;  // A PyObject. Arguments are borrowed, and results are new references.

at::Tensor make_variable(at::Tensor data, bool requires_grad = false);

template <class T>
struct Value;

#define TRACEREPLAY_DECLARE(T)                 \
  template <>                                  \
  struct Value<T> {                            \
    explicit Value(Object* from_python);       \
    ~Value();                                  \
    T& get();                                  \
    static Object* to_python(const T& result); \
    void* held;                                \
  };
TRACEREPLAY_FOR_EACH_TYPE(TRACEREPLAY_DECLARE)

Object* none();
Object* tuple_of(std::initializer_list<Object*> items);

template <class... T>
struct Value<std::tuple<T...>> {
  static Object* to_python(const std::tuple<T...>& result) {
    return std::apply([](const T&... item) { return tuple_of({Value<T>::to_python(item)...}); }, result);
  }
};

struct Function {
  void (*target)();
  Object* (*invoke)(void (*target)(), Object* const* arguments);
  size_t arity;
  bool translates_torch_errors;
};

template <class Indexes, class Result, class... Parameter>
struct Invoker;

template <size_t... Index, class Result, class... Parameter>
struct Invoker<std::index_sequence<Index...>, Result, Parameter...> {
  static Object* invoke(void (*target)(), Object* const* arguments) {
    auto function = reinterpret_cast<Result (*)(Parameter...)>(target);
    if constexpr (std::is_void_v<Result>) {
      function(static_cast<Parameter>(Value<std::decay_t<Parameter>>(arguments[Index]).get())...);
      return none();
    } else {
      return Value<std::decay_t<Result>>::to_python(
          function(static_cast<Parameter>(Value<std::decay_t<Parameter>>(arguments[Index]).get())...));
    }
  }
};

template <class Result, class... Parameter>
Function erased(Result (*function)(Parameter...), bool translates_torch_errors) {
  using Call = Invoker<std::index_sequence_for<Parameter...>, Result, Parameter...>;
  return {reinterpret_cast<void (*)()>(function), &Call::invoke, sizeof...(Parameter), translates_torch_errors};
}

struct Module {
  Object* module;

  Module& def(const char* name, Function function, const char* docstring = "");

  // The plus turns a lambda without captures into a function pointer.
  template <class Callable>
  Module& def(const char* name, Callable callable, const char* docstring = "") {
    return def(name, erased(+callable, false), docstring);
  }

  struct Docstring {
    void operator=(const char*) {}
  };
  Docstring doc() { return {}; }
};

Object* create_module(const char* name, void (*fill)(Module&));

}  // namespace tracereplay
