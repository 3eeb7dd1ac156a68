cmake_minimum_required(VERSION 3.25)
project(Fleet VERSION 0.1.0 LANGUAGES C CXX)

option(FLEET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FLEET_PYTHON "Build the Python package, for a Python_EXECUTABLE that has nanobind" OFF)
option(FLEET_WERROR "Treat compiler warnings as errors" OFF)
set(FLEET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Fuzz)
include(Dependencies)
include(Cuda)
include(Targets)

set(FLEET_COMMANDS fleet-check fleet-exec fleet-kube fleet-opt fleet-plan fleet-train fleet-translate fleetrun)

add_subdirectory(ir)
add_subdirectory(runtime)
add_subdirectory(passes)
add_subdirectory(frontends)
add_subdirectory(models)
add_subdirectory(tools)
if(FLEET_PYTHON)
  add_subdirectory(frontends/python)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(examples)
  include(Install)
endif()

add_custom_target(fleet_check_layers ALL
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake
  COMMENT "Checking the layers' includes")

if(FLEET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
