#include "runtime/data/images/orientation.h"

#include <libexif/exif-data.h>
#include <png.h>

#include <memory>
#include <new>
#include <string>

namespace fleet::runtime {
namespace {

/// `bytes` are a JPEG file, or a block that begins with "Exif".
Orientation readOrientation(std::string_view bytes) {
  const std::unique_ptr<ExifData, void (*)(ExifData *)> exif(exif_data_new(), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  // libexif would add tags to follow the specification.
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(exif.get(), reinterpret_cast<const unsigned char *>(bytes.data()),
                      static_cast<unsigned>(bytes.size()));
  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->components != 1) return {};
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  ExifLong tag = 0;
  if (entry->format == EXIF_FORMAT_SHORT) tag = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) tag = exif_get_long(entry->data, order);
  return {.transposes = tag >= 5 && tag <= 8,
          .flipsAcross = tag == 2 || tag == 3 || tag == 6 || tag == 7,
          .flipsDown = tag == 3 || tag == 4 || tag == 7 || tag == 8};
}

}  // namespace

Orientation orientationOfJpeg(std::string_view file) { return readOrientation(file); }

// libpng's simplified reader does not give out chunks.
Orientation orientationOfPng(std::string_view file) {
  constexpr std::size_t kSignatureBytes = 8;
  constexpr std::size_t kFrameBytes = 12;  // A length and a type before the data, and a CRC after.
  for (std::size_t chunk = kSignatureBytes; chunk + kFrameBytes <= file.size();) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[chunk]));
    if (file.substr(chunk + 4, 4) == "eXIf")
      return readOrientation(std::string("Exif\0\0", 6).append(file.substr(chunk + 8, length)));
    chunk += kFrameBytes + length;
  }
  return {};
}

}  // namespace fleet::runtime
