find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# Roles need no network, so fleetrun can share their handling of the environment.
fleet_library(fleet_roles FOLDER roles PUBLIC fleet_base)
fleet_proto_library(fleet_protocol_proto cluster/protocol.proto)
fleet_library(fleet_cluster FOLDER cluster OPTIMIZED halves.cpp
  PUBLIC fleet_protocol_proto fleet_roles PRIVATE OpenSSL::Crypto Threads::Threads)

fleet_proto_library(fleet_wire connections/wire.proto)
target_link_libraries(fleet_wire PUBLIC fleet_protocol_proto)
fleet_library(fleet_connections FOLDER connections
  PUBLIC fleet_cluster fleet_wire PRIVATE PkgConfig::GRPC OpenSSL::Crypto)
fleet_library(fleet_control FOLDER control PUBLIC fleet_connections)
fleet_library(fleet_collectives FOLDER collectives OPTIMIZED collectives.cpp shared_collectives.cpp
  PUBLIC fleet_control)

fleet_library(fleet_distributed PUBLIC fleet_cluster PRIVATE fleet_collectives)
