# The package is put together in build/python, which can go on the PYTHONPATH.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/fleet)
# The last four need the compiler's headers, so they are a batch of their own.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  applications.cpp executors.cpp job.cpp layers.cpp module.cpp optimizers.cpp
  loop.cpp programs.cpp strategies.cpp)
file(GLOB definitions CONFIGURE_DEPENDS definitions/*.cpp)
target_sources(_core PRIVATE define.cpp parameters.cpp ${definitions})
set_source_files_properties(define.cpp parameters.cpp ${definitions} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD_BATCH_SIZE 5)
target_compile_definitions(_core PRIVATE FLEET_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE fleet_internal fleet_download fleet_models fleet_passes fleet_runtime)
# MLIR tells its traits apart by the addresses of variables that libMLIR must find here too.
set_target_properties(_core PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(_core PRIVATE -Wno-attributes) # Fleet's types hold nanobind's hidden ones.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fleet fleet/*.py fleet/py.typed)
foreach(source ${sources})
  add_custom_command(OUTPUT ${package}/${source} DEPENDS fleet/${source}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/fleet/${source} ${package}/${source})
  list(APPEND copies ${package}/${source})
endforeach()
# A source that is deleted changes the glob above, and so its copy is removed here.
file(GLOB_RECURSE stale ${package}/*.py)
list(REMOVE_ITEM stale ${copies})
if(stale)
  file(REMOVE ${stale})
endif()
nanobind_add_stub(fleet_stubs MODULE fleet._core RECURSIVE PYTHON_PATH ${package}/..
  OUTPUT_PATH ${package} OUTPUT ${package}/_core/__init__.pyi DEPENDS _core ${copies})

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION fleet COMPONENT python)
  install(DIRECTORY ${package}/ DESTINATION fleet COMPONENT python
          FILES_MATCHING PATTERN *.py PATTERN *.pyi PATTERN py.typed PATTERN __pycache__ EXCLUDE)
  install(TARGETS ${FLEET_COMMANDS} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
