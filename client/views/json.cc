#include "client/views/json.h"

#include <nlohmann/json.hpp>

namespace spinctl {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

Json ToJson(const Message& message);

// `index` is negative for a field that is not repeated.
Json ValueOf(const Message& message, const FieldDescriptor* field, int index) {
  const auto& in = *message.GetReflection();
  const bool one = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return one ? in.GetDouble(message, field) : in.GetRepeatedDouble(message, field, index);
    case FieldDescriptor::CPPTYPE_UINT32:
      return one ? in.GetUInt32(message, field) : in.GetRepeatedUInt32(message, field, index);
    case FieldDescriptor::CPPTYPE_UINT64:
      return one ? in.GetUInt64(message, field) : in.GetRepeatedUInt64(message, field, index);
    case FieldDescriptor::CPPTYPE_BOOL:
      return one ? in.GetBool(message, field) : in.GetRepeatedBool(message, field, index);
    case FieldDescriptor::CPPTYPE_STRING:
      return one ? in.GetString(message, field) : in.GetRepeatedString(message, field, index);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(one ? in.GetMessage(message, field)
                        : in.GetRepeatedMessage(message, field, index));
    default:
      return nullptr;
  }
}

Json ToJson(const Message& message) {
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->full_name() == "spind.v1.Profile.stacks" ||
        field->full_name() == "spind.v1.Mpi.detail")
      continue;
    Json& value = object[field->name()];
    if (!field->is_repeated()) {
      const std::string type =
          field->message_type() == nullptr ? "" : field->message_type()->name();
      const bool may_be_absent = field->containing_oneof() != nullptr || type == "Frame" ||
                                 type == "Job" || type == "Object" || type == "Mpi" ||
                                 type == "MpiCalls" || type == "Batch" || type == "Allocation";
      if (!may_be_absent || message.GetReflection()->HasField(message, field))
        value = ValueOf(message, field, -1);
      continue;
    }
    value = field->is_map() ? Json::object() : Json::array();
    for (int j = 0; j < message.GetReflection()->FieldSize(message, field); ++j) {
      Json item = ValueOf(message, field, j);
      if (field->is_map()) {
        value[item["key"].get<std::string>()] = item["value"];
      } else {
        value.push_back(std::move(item));
      }
    }
  }
  return object;
}

}  // namespace

std::string JsonView(const Message& message) {
  return ToJson(message).dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace spinctl
