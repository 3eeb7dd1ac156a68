# Helpers that declare Fleet's libraries and generated sources.

# fleet_library(NAME [FOLDER folder | SOURCES ...] [OPTIMIZED ...] [PUBLIC libraries...] [PRIVATE libraries...])
# A static library whose sources may include the tree's internal headers. By default they are all
# those of the current folder. The OPTIMIZED ones are on the path of every step: they are built
# with -O3 and without assertions.
function(fleet_library name)
  cmake_parse_arguments(ARG "" "FOLDER" "SOURCES;OPTIMIZED;PUBLIC;PRIVATE" ${ARGN})
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR ${ARG_FOLDER} OUTPUT_VARIABLE folder)
  if(NOT ARG_SOURCES)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS ${folder}/*.cpp)
  endif()
  add_library(${name} STATIC ${ARG_SOURCES})
  # The fuzzers need the assertions, and would take minutes to build.
  if(ARG_OPTIMIZED AND NOT FLEET_FUZZ)
    list(TRANSFORM ARG_OPTIMIZED PREPEND ${folder}/)
    set_source_files_properties(${ARG_OPTIMIZED} PROPERTIES COMPILE_OPTIONS "-O3;-DNDEBUG")
  endif()
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE fleet_internal ${ARG_PRIVATE})
endfunction()

add_library(fleet_internal INTERFACE)
target_include_directories(fleet_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(fleet_internal SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(fleet_internal INTERFACE fmt::fmt)

# fleet_proto_library(NAME FILE [GRPC])
# For a/b.proto, users of the library include "a/b.pb.h" (and "a/b.grpc.pb.h").
function(fleet_proto_library name file)
  cmake_parse_arguments(ARG "GRPC" "" "" ${ARGN})
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  string(REGEX REPLACE "\\.proto$" "" stem ${out}/${relative})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(flags --cpp_out=${out})
  set(libraries protobuf::libprotobuf)
  if(ARG_GRPC)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    list(APPEND flags --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    list(APPEND libraries PkgConfig::GRPC)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} ${flags} ${PROJECT_SOURCE_DIR}/${relative}
    DEPENDS ${file}
    VERBATIM)
  fleet_library(${name} SOURCES ${outputs} PUBLIC ${libraries})
  target_compile_options(${name} PRIVATE -w)
endfunction()

# fleet_test(NAME SOURCES ... LIBRARIES ...)
function(fleet_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE fleet_internal GTest::gmock_main ${ARG_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

# fleet_tablegen(LIST FILE OUTPUT flags...)
# Runs mlir-tblgen and appends the result to LIST. In folder a/, it is included as "a/OUTPUT".
function(fleet_tablegen list file output)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${MLIR_TBLGEN} ${ARGN} -I${PROJECT_SOURCE_DIR} -I${FLEET_LLVM_ROOT}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${file} --write-if-changed -o ${output} -d ${output}.d
    DEPENDS ${file}
    DEPFILE ${output}.d
    VERBATIM)
  set(${list} ${${list}} ${output} PARENT_SCOPE)
endfunction()
