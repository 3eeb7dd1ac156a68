configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

set(reference ${PROJECT_SOURCE_DIR}/docs/reference)
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_target(update-reference-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${generated}/ir/dialect.md ${generated}/passes/passes.md
          ${reference}
  VERBATIM)
add_dependencies(update-reference-docs fleet_ir_generated fleet_passes_generated)
