# The runtime's layers, from the bottom up. Each is a folder, and uses only those before it.

fleet_library(fleet_base FOLDER base PRIVATE absl::strings PkgConfig::XXHASH)
target_include_directories(fleet_base PUBLIC include)

# All code that is particular to x86. Its instructions.h and clones.h need no linking.
fleet_library(fleet_x86 FOLDER x86 OPTIMIZED packed_kernel.cpp sparse_kernel.cpp
  PUBLIC fleet_base PRIVATE fleet::LLVM)

add_subdirectory(distributed)
add_subdirectory(data)
add_subdirectory(download)

fleet_proto_library(fleet_event_proto tensorboard/event.proto)
fleet_library(fleet_tensorboard FOLDER tensorboard PUBLIC fleet_base PRIVATE fleet_event_proto)

# The compiler uses these two, and fleet_x86.
fleet_proto_library(fleet_plan_proto plan/plan.proto)
fleet_library(fleet_plan FOLDER plan PUBLIC fleet_base fleet_plan_proto absl::strings)
fleet_library(fleet_kernels FOLDER kernels PRIVATE fleet_base fleet::LLVM ${CMAKE_DL_LIBS})

fleet_library(fleet_core FOLDER core OPTIMIZED reduction.cpp
  PUBLIC fleet_cluster fleet_kernels fleet_plan PRIVATE fleet::LLVM)
fleet_library(fleet_tables FOLDER tables OPTIMIZED frozen_rows.cpp hash_table.cpp row_merger.cpp
  PUBLIC fleet_core absl::flat_hash_map absl::flat_hash_set PRIVATE OpenMP::OpenMP_CXX)
fleet_library(fleet_communication FOLDER communication OPTIMIZED messages.cpp PUBLIC fleet_tables)

fleet_proto_library(fleet_profile_proto profile/profile.proto)
fleet_library(fleet_profile FOLDER profile PUBLIC fleet_profile_proto fleet_tables
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(cpu)
add_subdirectory(cuda)
fleet_library(fleet_executor FOLDER executor PUBLIC fleet_cpu fleet_cuda)

fleet_library(fleet_server FOLDER server
  OPTIMIZED geo_table.cpp remote_table.cpp trainer_blocks.cpp
  PUBLIC fleet_profile)
fleet_library(fleet_saving FOLDER saving PUBLIC fleet_data fleet_server PRIVATE PkgConfig::XXHASH)
fleet_library(fleet_job FOLDER job PUBLIC fleet_distributed fleet_executor fleet_saving)

fleet_proto_library(fleet_manifest_proto checkpoint/manifest.proto)
target_link_libraries(fleet_manifest_proto PUBLIC fleet_plan_proto)
fleet_library(fleet_checkpoint FOLDER checkpoint OPTIMIZED snapshot.cpp
  PUBLIC fleet_job fleet_manifest_proto PRIVATE PkgConfig::XXHASH)
fleet_library(fleet_train FOLDER train OPTIMIZED loop.cpp PUBLIC fleet_checkpoint fleet_tensorboard
  PRIVATE absl::strings nlohmann_json::nlohmann_json)

add_library(fleet_runtime INTERFACE)
target_link_libraries(fleet_runtime INTERFACE fleet_train)
