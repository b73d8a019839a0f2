#include "fast_call.hpp"

#include <algorithm>
#include <string_view>

namespace duomind::bindings {

Signature::Signature(const char* name, std::initializer_list<const char*> parameters, const char* doc)
    : name_(name), doc_(name_ + "($self, /") {
  bool keyword_only = false;
  for (const std::string_view parameter : parameters) {
    doc_.append(", ").append(parameter);
    if (parameter == "*") {
      keyword_only = true;
      continue;
    }
    const std::size_t equals = parameter.find('=');
    PyObject* interned = PyUnicode_InternFromString(std::string(parameter.substr(0, equals)).c_str());
    if (interned == nullptr) throw py::error_already_set();
    parameters_.push_back({py::reinterpret_steal<py::object>(interned), equals == std::string_view::npos});
    if (!keyword_only) ++most_positional_;
  }
  // This is the form from which inspect.signature reads the parameters.
  doc_.append(")\n--\n\n").append(doc);
}

void Signature::attach(py::handle type, PyCFunction function) {
  definition_ = {name_.c_str(), function, METH_FASTCALL | METH_KEYWORDS, doc_.c_str()};
  PyObject* method = PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &definition_);
  if (method == nullptr) throw py::error_already_set();
  type.attr(name_.c_str()) = py::reinterpret_steal<py::object>(method);
}

std::size_t Signature::slot_of(PyObject* keyword) const {
  // Keywords written in source are interned, so they match by address.
  for (std::size_t slot = 0; slot < size(); ++slot) {
    if (parameters_[slot].name.is(py::handle(keyword))) return slot;
  }
  std::string names;
  for (std::size_t slot = 0; slot < size(); ++slot) {
    if (parameters_[slot].name.equal(py::handle(keyword))) return slot;
    names += (slot == 0 ? "" : ", ") + std::string(py::str(parameters_[slot].name));
  }
  throw py::type_error(name_ + "() has no argument " + std::string(py::repr(keyword)) + "; it takes: " + names);
}

void Signature::match(PyObject* const* arguments, py::ssize_t positional, PyObject* keywords, PyObject** slots) const {
  if (positional > most_positional_) {
    throw py::type_error(name_ + "() takes at most " + std::to_string(most_positional_) +
                         " positional arguments, not " + std::to_string(positional));
  }
  const py::ssize_t count = std::ssize(parameters_);
  for (py::ssize_t slot = 0; slot < count; ++slot) slots[slot] = slot < positional ? arguments[slot] : nullptr;
  for (py::ssize_t index = 0; keywords != nullptr && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, index);
    PyObject*& slot = slots[slot_of(keyword)];
    if (slot != nullptr) throw py::type_error(name_ + "() got two values for " + std::string(py::repr(keyword)));
    slot = arguments[positional + index];
  }
  for (py::ssize_t slot = positional; slot < count; ++slot) {
    if (slots[slot] != nullptr) continue;
    if (parameters_[slot].required) {
      throw py::type_error(name_ + "() needs the argument " + std::string(py::repr(parameters_[slot].name)));
    }
    slots[slot] = Py_None;
  }
}

}  // namespace duomind::bindings
