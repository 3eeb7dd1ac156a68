add_subdirectory(paddle/files)
fleet_proto_library(fleet_cluster_proto planner/cluster.proto)

# Each folder is a batch, since they use the dialect's names unqualified.
foreach(folder api layers composites/tensors composites/networks composites/sequences planner job onnx paddle)
  file(GLOB batch CONFIGURE_DEPENDS ${folder}/*.cpp)
  set_source_files_properties(${batch} PROPERTIES UNITY_GROUP ${folder})
  list(APPEND sources ${batch})
endforeach()

fleet_library(fleet
  SOURCES ${sources}
  PUBLIC fleet_base fleet_data fleet_roles fleet_strategy_header fleet_tensorboard
  PRIVATE fleet_cluster_proto fleet_paddle_files fleet_passes fleet_runtime fleet::onnx)
target_include_directories(fleet PUBLIC include)
set_target_properties(fleet PROPERTIES UNITY_BUILD_MODE GROUP)
target_compile_features(fleet PUBLIC cxx_std_20)
add_library(fleet::fleet ALIAS fleet)

# These stand on the API, and only their commands link them.
set(below fleet fleet_cluster_proto fleet_passes fleet_runtime)
fleet_library(fleet_checker FOLDER checker PUBLIC ${below})
fleet_library(fleet_planner_measure FOLDER planner/measure PUBLIC ${below})
fleet_library(fleet_planner_page FOLDER planner/page PUBLIC ${below} PRIVATE nlohmann_json::nlohmann_json)
