// Tells the import which build of the extension this processor can run.
#include <Python.h>

namespace {

bool has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr) PyModule_AddStringConstant(module, "best_variant", has_avx2() ? "avx2" : "baseline");
  return module;
}
