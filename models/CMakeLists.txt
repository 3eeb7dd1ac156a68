# Not a fleet_library: models see the public API alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fleet_model_code STATIC ${sources})
# Each model has a `Size` and constants of its own, and their headers are light.
set_target_properties(fleet_model_code PROPERTIES UNITY_BUILD OFF)
target_include_directories(fleet_model_code PUBLIC include)
# Programs and errors name the models' lines by their paths in the tree.
target_compile_options(fleet_model_code PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
target_link_libraries(fleet_model_code PUBLIC fleet::fleet PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# The linker must keep the models that nothing names, because they register themselves.
add_library(fleet_models INTERFACE)
target_link_libraries(fleet_models INTERFACE "$<LINK_LIBRARY:WHOLE_ARCHIVE,fleet_model_code>")
add_library(fleet::models ALIAS fleet_models)
