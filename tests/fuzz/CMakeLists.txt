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
