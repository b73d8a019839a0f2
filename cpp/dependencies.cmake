# Eigen and Ruckig come from the system, or from their wheels when a Python environment has them.
if(DUOMIND_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
if(Python_EXECUTABLE)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file('cmeel.prefix'), d('ruckig').locate_file('lib64/cmake'), d('ruckig').locate_file('lib/cmake'), sep=';', end='')"
    OUTPUT_VARIABLE wheel_prefixes COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH ${wheel_prefixes})
endif()
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(ruckig REQUIRED)
find_package(Threads REQUIRED)
# Its only definition switches on a client for a web service.
set_target_properties(ruckig::ruckig PROPERTIES INTERFACE_COMPILE_DEFINITIONS "")
