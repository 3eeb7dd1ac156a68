cmake_minimum_required(VERSION 3.25)
project(Fleet VERSION 0.1.0 LANGUAGES C CXX)

option(FLEET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FLEET_WERROR "Treat compiler warnings as errors" OFF)
set(FLEET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Fuzz)
include(Dependencies)
include(Cuda)
include(Targets)

add_subdirectory(ir)
add_subdirectory(runtime)
add_subdirectory(passes)
add_subdirectory(frontends)
add_subdirectory(models)
add_subdirectory(tools)
add_subdirectory(examples)

add_custom_target(fleet_check_layers ALL
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake
  COMMENT "Checking the layers' includes")

if(FLEET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
