fleet_library(fuzz_main SOURCES fuzz.cpp PUBLIC fleet_base)

# fleet_fuzzer(NAME libraries...)
# Makes NAME_fuzzer of NAME_fuzzer.cpp. Without FLEET_FUZZ, the source is only compiled.
function(fleet_fuzzer name)
  set(target ${name}_fuzzer)
  if(FLEET_FUZZ)
    add_executable(${target} ${target}.cpp)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer -Wl,--undefined=LLVMFuzzerInitialize)
  else()
    add_library(${target} OBJECT ${target}.cpp)
  endif()
  target_link_libraries(${target} PRIVATE fleet_internal fuzz_main ${ARGN})
endfunction()

fleet_fuzzer(binary fleet_data PkgConfig::IMAGES ZLIB::ZLIB)
fleet_fuzzer(text fleet_data)
fleet_fuzzer(network fleet_distributed fleet_wire)
fleet_fuzzer(checkpoint fleet_runtime)
fleet_fuzzer(paddle fleet_paddle_files)
fleet_fuzzer(plan fleet_runtime)
fleet_fuzzer(server fleet_runtime)

fleet_test(findings_test SOURCES findings_test.cpp LIBRARIES fleet_runtime)
