# `cmake --install` and the Debian package: the commands, the public headers, and one shared library
# that holds the whole API. A project that uses it needs no other library's headers.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(fleet_shared SHARED ${PROJECT_BINARY_DIR}/generated/empty.cpp)
set(public fleet fleet_base fleet_data fleet_data_batches fleet_data_files fleet_data_images
           fleet_data_metrics fleet_data_tabular fleet_data_text fleet_download fleet_model_code fleet_roles
           fleet_tensorboard fleet_train)
foreach(library ${public})
  target_link_options(fleet_shared PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:${library}>,--no-whole-archive")
endforeach()
target_link_libraries(fleet_shared PRIVATE ${public})
target_link_options(fleet_shared PRIVATE LINKER:--no-undefined)
target_compile_features(fleet_shared PUBLIC cxx_std_20)
set_target_properties(fleet_shared PROPERTIES
  OUTPUT_NAME fleet EXPORT_NAME fleet VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LIBRARY_OUTPUT_DIRECTORY lib)

set(configuration ${CMAKE_INSTALL_LIBDIR}/cmake/Fleet)
install(TARGETS ${FLEET_COMMANDS})
install(TARGETS fleet_shared EXPORT Fleet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY frontends/include/ models/include/ runtime/include/
                  ${PROJECT_BINARY_DIR}/generated/include/ TYPE INCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC)
install(EXPORT Fleet NAMESPACE fleet:: FILE FleetTargets.cmake DESTINATION ${configuration})
write_basic_package_version_file(FleetConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/FleetConfig.cmake ${PROJECT_BINARY_DIR}/FleetConfigVersion.cmake
        DESTINATION ${configuration})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME fleet)
set(CPACK_PACKAGE_CONTACT "The Fleet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiler and runtime for distributed training")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The commands, and the C++ library with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
set(CPACK_STRIP_FILES ON)
include(CPack)
