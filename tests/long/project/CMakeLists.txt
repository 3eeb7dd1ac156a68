# A project of a user's. It takes an installed Fleet, or with FLEET_URL fetches one.

cmake_minimum_required(VERSION 3.25)
project(Mnist CXX)

if(FLEET_URL)
  include(FetchContent)
  FetchContent_Declare(Fleet GIT_REPOSITORY ${FLEET_URL} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(Fleet)
else()
  find_package(Fleet 0.1 REQUIRED)
endif()

add_executable(mnist mnist.cpp)
target_link_libraries(mnist PRIVATE fleet::fleet fleet::models)
