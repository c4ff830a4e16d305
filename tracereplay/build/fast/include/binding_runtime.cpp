// The half of binding.h that needs pybind11. It is compiled once, and linked into each extension.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/utils/pybind.h>

#include "binding.h"

namespace tracereplay {
namespace {

namespace py = pybind11;

struct WrongArguments {};

PyObject* unwrap(Object* object) { return reinterpret_cast<PyObject*>(object); }
Object* release(py::object object) { return reinterpret_cast<Object*>(object.release().ptr()); }

template <class T>
T* load(Object* object) {
  py::detail::make_caster<T> caster;
  if (!caster.load(unwrap(object), /*convert=*/true)) throw WrongArguments{};
  return new T(py::detail::cast_op<T>(std::move(caster)));
}

py::object call(const std::string& name, const Function& function, const py::args& arguments) {
  try {
    if (arguments.size() != function.arity) throw WrongArguments{};
    auto items = reinterpret_cast<Object* const*>(PySequence_Fast_ITEMS(arguments.ptr()));
    return py::reinterpret_steal<py::object>(unwrap(function.invoke(function.target, items)));
  } catch (const WrongArguments&) {
    std::string given;
    for (py::handle argument : arguments)
      given += (given.empty() ? "" : ", ") + std::string(Py_TYPE(argument.ptr())->tp_name);
    throw py::type_error(name + "(): incompatible function arguments. It takes " +
                         std::to_string(function.arity) + ", and was invoked with (" + given + ")");
  }
}

}  // namespace

#define TRACEREPLAY_DEFINE(T)                                          \
  Value<T>::Value(Object* from_python) : held(load<T>(from_python)) {} \
  Value<T>::~Value() { delete static_cast<T*>(held); }                 \
  T& Value<T>::get() { return *static_cast<T*>(held); }                \
  Object* Value<T>::to_python(const T& result) { return release(py::cast(result)); }
TRACEREPLAY_FOR_EACH_TYPE(TRACEREPLAY_DEFINE)

at::Tensor make_variable(at::Tensor data, bool requires_grad) {
  return torch::autograd::make_variable(std::move(data), requires_grad);
}

Object* none() { return release(py::none()); }

Object* tuple_of(std::initializer_list<Object*> items) {
  py::tuple tuple(items.size());
  Py_ssize_t index = 0;
  for (Object* item : items) PyTuple_SET_ITEM(tuple.ptr(), index++, unwrap(item));
  return release(std::move(tuple));
}

Module& Module::def(const char* name, Function function, const char* docstring) {
  auto bound = [label = std::string(name), function](const py::args& arguments) -> py::object {
    if (!function.translates_torch_errors) return call(label, function, arguments);
    HANDLE_TH_ERRORS
    return call(label, function, arguments);
    END_HANDLE_TH_ERRORS_PYBIND
  };
  py::reinterpret_borrow<py::module_>(unwrap(module)).def(name, bound, docstring);
  return *this;
}

Object* create_module(const char* name, void (*fill)(Module&)) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, name, nullptr, -1};
  Module module{reinterpret_cast<Object*>(PyModule_Create(&definition))};
  if (!module.module) return nullptr;
  try {
    py::detail::get_internals();
    fill(module);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
    return nullptr;
  }
  return module.module;
}

}  // namespace tracereplay
