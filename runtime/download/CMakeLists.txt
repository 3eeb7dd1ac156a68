# Apart from fleet::fleet, so that only programs that download need these libraries.
fleet_library(fleet_download
  PUBLIC fleet_base
  PRIVATE fleet_data absl::strings PkgConfig::DOWNLOAD PkgConfig::IMAGES Threads::Threads)
add_library(fleet::download ALIAS fleet_download)
