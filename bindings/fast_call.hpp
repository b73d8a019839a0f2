// Methods that CPython calls directly, only for kinematics and the transform cache, whose kernels take less time than
// pybind11's dispatch. It reads pybind11's internals, so pyproject.toml puts an upper pin on that.
//
//   py::object lookup(const Cache& cache, py::handle frame, py::handle stamp, py::handle max_age);
//   def_fast<lookup>(cache_class, "lookup", {"frame", "stamp=None", "*", "max_age=None"}, "The docstring.");
#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "module.hpp"

namespace duomind::bindings {

/// A method's parameters, spelled as in Python.
class Signature {
 public:
  Signature(const char* name, std::initializer_list<const char*> parameters, const char* doc);

  /// Puts each argument in its parameter's slot. One that was left out is None, whatever default the signature shows.
  void match(PyObject* const* arguments, py::ssize_t positional, PyObject* keywords, PyObject** slots) const;
  /// Adds the method to a class. The signature must then live for ever.
  void attach(py::handle type, PyCFunction function);
  [[nodiscard]] std::size_t size() const { return parameters_.size(); }

 private:
  struct Parameter {
    py::object name;
    bool required;
  };
  [[nodiscard]] std::size_t slot_of(PyObject* keyword) const;

  std::string name_, doc_;
  std::vector<Parameter> parameters_;
  py::ssize_t most_positional_ = 0;
  PyMethodDef definition_{};
};

namespace detail {

template <class Class>
Class& unwrap(PyObject* self) {
  // The method descriptor has already checked the type.
  auto* instance = reinterpret_cast<py::detail::instance*>(self);
  if (instance->simple_layout && instance->simple_holder_constructed) [[likely]] {
    return *static_cast<Class*>(instance->simple_value_holder[0]);
  }
  const auto value = instance->get_value_and_holder(py::detail::get_type_info(typeid(Class)));
  if (instance->owned && !value.holder_constructed()) throw py::type_error("the object's __init__ was never called");
  return *static_cast<Class*>(value.value_ptr());
}

template <auto Function>
struct FastMethod;

template <class Class, class... Handles, py::object (*Function)(Class&, Handles...)>
struct FastMethod<Function> {
  static constexpr std::size_t kArity = sizeof...(Handles);
  static inline Signature* signature = nullptr;

  static PyObject* call(PyObject* self, PyObject* const* arguments, py::ssize_t positional, PyObject* keywords) {
    try {
      std::array<PyObject*, kArity> slots;
      signature->match(arguments, positional, keywords, slots.data());
      const auto invoke = [&](auto... slot) { return Function(unwrap<Class>(self), py::handle(slot)...); };
      return std::apply(invoke, slots).release().ptr();
    } catch (py::error_already_set& error) {
      error.restore();
    } catch (const std::exception&) {
      set_python_error();
    }
    return nullptr;
  }
};

}  // namespace detail

/// Adds `Function`, which takes the object and one py::handle for each parameter, as a method of `type`.
template <auto Function>
void def_fast(py::handle type, const char* name, std::initializer_list<const char*> parameters, const char* doc) {
  using Method = detail::FastMethod<Function>;
  Method::signature = new Signature(name, parameters, doc);
  if (Method::signature->size() != Method::kArity) py::pybind11_fail(std::string(name) + ": wrong number of names");
  Method::signature->attach(type, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&Method::call)));
}

}  // namespace duomind::bindings
