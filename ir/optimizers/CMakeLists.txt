# Nothing refers to the file of an optimizer, which registers itself, so a linker would leave it in
# an archive. These objects therefore go into every program that links the dialect.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fleet_optimizers OBJECT ${sources})
target_link_libraries(fleet_optimizers PRIVATE fleet_internal fleet::MLIR)
add_dependencies(fleet_optimizers fleet_ir_generated)
target_link_libraries(fleet_ir INTERFACE fleet_optimizers $<TARGET_OBJECTS:fleet_optimizers>)
