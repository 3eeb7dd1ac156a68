#pragma once

#include <google/protobuf/text_format.h>

#include "tests/fuzz/fuzz.h"

namespace fleet::fuzz {

template <typename Proto>
Proto parse(const std::string &text) {
  Proto proto;
  require(google::protobuf::TextFormat::ParseFromString(text, &proto), "a fixture can be parsed");
  return proto;
}

}  // namespace fleet::fuzz
