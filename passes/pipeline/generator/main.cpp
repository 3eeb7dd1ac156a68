// Generates what repeats strategy.proto: the public header, the conversions between its structs and
// the messages, and the defaults for TableGen.
//
//   generate-strategy DESCRIPTORS HEADER CONVERSIONS DEFAULTS
//
// DESCRIPTORS is protoc's descriptor set of strategy.proto, with its imports and source info.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/os.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "passes/pipeline/strategy.pb.h"

namespace fleet {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

constexpr std::string_view kNotice =
    "// Generated from passes/pipeline/strategy.proto. Do not edit.";

constexpr std::string_view kIncludes = R"(#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>
)";

/// The methods of DistributedStrategy, which frontends/api/strategy.cpp defines.
constexpr std::string_view kMethods = R"(
  /// Sets the fields that a file of protobuf text gives, and adds to the lists. An Error names the
  /// line at fault, or a field of Paddle's that Fleet does not support.
  void load_from_prototxt(const std::filesystem::path &file);
  void save_to_prototxt(const std::filesystem::path &file) const;
)";

/// The fields that the message's struct has.
std::vector<const Field *> membersOf(const pb::Descriptor &message) {
  std::vector<const Field *> members;
  for (int index = 0; index < message.field_count(); ++index) {
    const Field *field = message.field(index);
    if (field->options().GetExtension(proto::support) == proto::WORKS) members.push_back(field);
  }
  return members;
}

/// The messages that have a struct, each before any that contains it.
std::vector<const pb::Descriptor *> structsOf(const pb::Descriptor &message) {
  std::vector<const pb::Descriptor *> structs;
  for (const Field *field : membersOf(message)) {
    if (field->message_type())
      std::ranges::copy(structsOf(*field->message_type()), std::back_inserter(structs));
  }
  structs.push_back(&message);
  return structs;
}

bool isKeyword(const Field &field) { return field.options().HasExtension(proto::cpp_name); }
bool isOptional(const Field &field) { return field.options().GetExtension(proto::cpp_optional); }

std::string memberName(const Field &field) {
  return isKeyword(field) ? field.options().GetExtension(proto::cpp_name) : field.name();
}

/// The name of the getter that protoc generates.
std::string getterName(const Field &field) {
  return field.lowercase_name() + (isKeyword(field) ? "_" : "");
}

/// The C++ type of one value of a field, and its default as an expression. A struct has none.
std::pair<std::string, std::string> typeAndDefault(const Field &field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return {"bool", fmt::to_string(field.default_value_bool())};
    case Field::CPPTYPE_INT32:
      return {"int", fmt::to_string(field.default_value_int32())};
    case Field::CPPTYPE_INT64:
      return {"std::int64_t", fmt::to_string(field.default_value_int64())};
    case Field::CPPTYPE_DOUBLE:
      return {"double", fmt::to_string(field.default_value_double())};
    case Field::CPPTYPE_STRING:
      return {"std::string", fmt::format("\"{}\"", absl::CEscape(field.default_value_string()))};
    case Field::CPPTYPE_MESSAGE:
      return {field.message_type()->name(), ""};
    default:
      throw std::runtime_error(fmt::format("{} has the type {}, which the struct cannot hold",
                                           field.full_name(), field.type_name()));
  }
}

std::string declarationOf(const Field &field) {
  const auto [type, initial] = typeAndDefault(field);
  const std::string name = memberName(field);
  if (field.is_repeated()) return fmt::format("std::vector<{}> {}", type, name);
  if (isOptional(field)) return fmt::format("std::optional<{}> {}", type, name);
  if (initial.empty() || initial == "\"\"") return fmt::format("{} {}", type, name);
  return fmt::format("{} {} = {}", type, name, initial);
}

/// A line of a message or a field, with its comments before and after it as documentation.
std::string documented(const auto &described, std::string_view indent, std::string_view code) {
  pb::SourceLocation source;
  described.GetSourceLocation(&source);
  std::string text;
  if (!source.leading_comments.empty()) {
    for (const auto line : absl::StrSplit(absl::StripSuffix(source.leading_comments, "\n"), '\n'))
      text += fmt::format("{}///{}\n", indent, std::string(line));
  }
  std::ranges::replace(source.trailing_comments, '\n', ' ');
  const std::string after(absl::StripAsciiWhitespace(source.trailing_comments));
  return fmt::format("{}{}{}{}{}\n", text, indent, code, after.empty() ? "" : "  ///< ", after);
}

void writeHeader(fmt::ostream out, const pb::Descriptor &strategy) {
  out.print("#pragma once\n\n{}\n\n{}\nnamespace fleet {{\n", kNotice, kIncludes);
  for (const pb::Descriptor *message : structsOf(strategy)) {
    out.print("\n{}", documented(*message, "", "struct " + message->name() + " {"));
    for (const Field *field : membersOf(*message))
      out.print("{}", documented(*field, "  ", declarationOf(*field) + ";"));
    if (message == &strategy) out.print("{}", kMethods);
    out.print("\n  bool operator==(const {} &) const = default;\n}};\n", message->name());
  }
  out.print("\n}}  // namespace fleet\n");
}

/// The statements that copy a field to the message, and from the message. {0} is the member's name
/// and {1} the getter's.
std::pair<std::string_view, std::string_view> copiesOf(const Field &field) {
  if (field.is_repeated()) {
    return {"to.mutable_{1}()->Assign(from.{0}.begin(), from.{0}.end());",
            "to.{0}.assign(from.{1}().begin(), from.{1}().end());"};
  }
  if (field.message_type())
    return {"copyFields(from.{0}, *to.mutable_{1}());", "copyFields(from.{1}(), to.{0});"};
  if (isOptional(field))
    return {"if (from.{0}) to.set_{1}(*from.{0});", "if (from.has_{1}()) to.{0} = from.{1}();"};
  return {"to.set_{1}(from.{0});", "to.{0} = from.{1}();"};
}

/// Writes `copyFields(from, to)` for each struct and its message, in both directions.
void writeConversions(fmt::ostream out, const pb::Descriptor &strategy) {
  out.print("{}\n", kNotice);
  for (const pb::Descriptor *message : structsOf(strategy)) {
    std::string toMessage;
    std::string toStruct;
    for (const Field *field : membersOf(*message)) {
      const auto line = [&](std::string_view statement) {
        return "  " + fmt::format(fmt::runtime(statement), memberName(*field), getterName(*field)) +
               "\n";
      };
      toMessage += line(copiesOf(*field).first);
      toStruct += line(copiesOf(*field).second);
    }
    out.print("\nvoid copyFields(const {0} &from, proto::{0} &to) {{\n{1}}}\n", message->name(),
              toMessage);
    out.print("\nvoid copyFields(const proto::{0} &from, {0} &to) {{\n{1}}}\n", message->name(),
              toStruct);
  }
}

/// Writes a record for each struct, so that a pass's option can default to `AmpConfig.incr_ratio`.
void writeDefaults(fmt::ostream out, const pb::Descriptor &strategy) {
  out.print("{}\n", kNotice);
  for (const pb::Descriptor *message : structsOf(strategy)) {
    out.print("\ndef {} {{\n", message->name());
    for (const Field *field : membersOf(*message)) {
      if (field->is_repeated() || field->message_type()) continue;
      out.print("  string {} = [{{{}}}];\n", field->name(), typeAndDefault(*field).second);
    }
    out.print("}}\n");
  }
}

void generate(std::span<char *> paths) {
  if (paths.size() != 4)
    throw std::runtime_error("expected DESCRIPTORS HEADER CONVERSIONS DEFAULTS");
  // The descriptors that are compiled into this program lack the comments.
  std::ifstream input(paths[0], std::ios::binary);
  pb::FileDescriptorSet files;
  pb::DescriptorPool pool;
  if (files.ParseFromIstream(&input)) {
    for (const pb::FileDescriptorProto &file : files.file()) pool.BuildFile(file);
  }
  const std::string &name = proto::DistributedStrategy::descriptor()->full_name();
  const pb::Descriptor *strategy = pool.FindMessageTypeByName(name);
  if (!strategy) throw std::runtime_error(fmt::format("{} does not describe {}", paths[0], name));
  writeHeader(fmt::output_file(paths[1]), *strategy);
  writeConversions(fmt::output_file(paths[2]), *strategy);
  writeDefaults(fmt::output_file(paths[3]), *strategy);
}

}  // namespace
}  // namespace fleet

int main(int argc, char **argv) try {
  fleet::generate(std::span(argv, argc).subspan(1));
} catch (const std::exception &error) {
  std::fprintf(stderr, "generate-strategy: %s\n", error.what());
  return EXIT_FAILURE;
}
