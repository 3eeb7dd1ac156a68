include(Strategy)

fleet_tablegen(generated passes.td passes.h.inc -gen-pass-decls -name Fleet -I${PROJECT_BINARY_DIR}/generated)
fleet_tablegen(generated passes.td passes.md -gen-pass-doc -I${PROJECT_BINARY_DIR}/generated)
add_custom_target(fleet_passes_generated DEPENDS ${generated})
add_dependencies(fleet_passes_generated fleet_ir_generated fleet_strategy_generated)

# For every pass, in this tree or outside it, which includes "passes/passes.h".
add_library(fleet_pass_headers INTERFACE)
target_link_libraries(fleet_pass_headers INTERFACE fleet_internal fleet::MLIR)
target_include_directories(fleet_pass_headers INTERFACE ${PROJECT_SOURCE_DIR}/runtime/include)
add_dependencies(fleet_pass_headers fleet_passes_generated)
add_library(fleet::pass_headers ALIAS fleet_pass_headers)

# The stages, each of which uses only those before it.
fleet_library(fleet_analysis FOLDER analysis PUBLIC fleet_ir fleet_pass_headers)
fleet_library(fleet_training_passes FOLDER training PUBLIC fleet_analysis fleet_plan)
fleet_library(fleet_meta_passes FOLDER meta PUBLIC fleet_training_passes)
fleet_library(fleet_distribution_passes FOLDER distribution PUBLIC fleet_training_passes)
fleet_library(fleet_mesh_passes FOLDER mesh PUBLIC fleet_distribution_passes)
fleet_library(fleet_lowering_passes FOLDER lowering PUBLIC fleet_analysis fleet_plan fleet_x86)
# Only this one pays for the headers of the upstream dialects.
fleet_library(fleet_codegen FOLDER codegen PUBLIC fleet_lowering_passes PRIVATE fleet_kernels fleet_plan)
set_target_properties(fleet_codegen PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
fleet_library(fleet_plan_emitter FOLDER plan PUBLIC fleet_codegen fleet_training_passes)

fleet_library(fleet_passes FOLDER pipeline
  PUBLIC fleet_mesh_passes fleet_meta_passes fleet_plan_emitter fleet_strategy_proto
  PRIVATE fleet_kernels)
