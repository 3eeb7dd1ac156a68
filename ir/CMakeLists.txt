foreach(part dialect typedef op-interface)
  fleet_tablegen(generated base.td ${part}.h.inc -gen-${part}-decls)
  fleet_tablegen(generated base.td ${part}.cpp.inc -gen-${part}-defs)
endforeach()
# facts.td includes base.td, so these have the attributes and enums of both.
foreach(part attrdef enum)
  fleet_tablegen(generated facts.td ${part}.h.inc -gen-${part}-decls)
  fleet_tablegen(generated facts.td ${part}.cpp.inc -gen-${part}-defs)
endforeach()
foreach(family program math tensor index network update distributed table sequence control mesh)
  fleet_tablegen(generated ${family}_ops.td ${family}_ops.h.inc -gen-op-decls)
  fleet_tablegen(generated ${family}_ops.td ${family}_ops.cpp.inc -gen-op-defs)
endforeach()
fleet_tablegen(generated ops.td dialect.md -gen-dialect-doc)
add_custom_target(fleet_ir_generated DEPENDS ${generated})

fleet_library(fleet_ir
  PUBLIC fleet::MLIR)
add_dependencies(fleet_ir fleet_ir_generated)
add_subdirectory(optimizers)
# g++ 12 cannot see that the generated parsers test an optional before they read it.
set_source_files_properties(dialect.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
