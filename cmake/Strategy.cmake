# What the build generates from passes/pipeline/strategy.proto. passes/CMakeLists.txt includes this.
#
#   fleet_strategy_proto      the messages
#   fleet_strategy_header     the public header "fleet/strategy.h"
#   fleet_strategy_generated  that header, "frontends/api/strategy_conversions.inc" and
#                             "passes/pipeline/strategy_defaults.td"

fleet_proto_library(fleet_strategy_proto pipeline/strategy.proto)

add_executable(generate-strategy pipeline/generator/main.cpp)
target_link_libraries(generate-strategy PRIVATE fleet_internal fleet_strategy_proto absl::strings)
set_target_properties(generate-strategy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

block()
  set(out ${PROJECT_BINARY_DIR}/generated)
  set(proto ${PROJECT_SOURCE_DIR}/passes/pipeline/strategy.proto)
  set(outputs ${out}/include/fleet/strategy.h ${out}/frontends/api/strategy_conversions.inc
              ${out}/passes/pipeline/strategy_defaults.td)
  file(MAKE_DIRECTORY ${out}/include/fleet ${out}/frontends/api ${out}/passes/pipeline)
  add_custom_command(
    OUTPUT ${outputs}
    BYPRODUCTS strategy.descriptors
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --include_imports --include_source_info
            --descriptor_set_out=strategy.descriptors ${proto}
    COMMAND generate-strategy strategy.descriptors ${outputs}
    DEPENDS ${proto} generate-strategy
    VERBATIM)
  add_custom_target(fleet_strategy_generated DEPENDS ${outputs})

  add_library(fleet_strategy_header INTERFACE)
  target_include_directories(fleet_strategy_header INTERFACE ${out}/include)
  add_dependencies(fleet_strategy_header fleet_strategy_generated)
endblock()
