#include "lib/profile/parsed_size.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message.h>

#include "absl/container/flat_hash_map.h"

namespace spind {
namespace {

using google::protobuf::Descriptor;

class Appraiser {
 public:
  Appraiser(std::string_view bytes, size_t limit)
      : input_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())),
        limit_(limit) {
    input_.PushLimit(static_cast<int>(bytes.size()));
  }

  // Counts up to the end of one message. Returns false if it stopped early.
  bool Add(const Descriptor& type) {
    total_ += SizeOf(type);
    while (const uint32_t tag = input_.ReadTag()) {
      if (total_ > limit_ || !AddField(type.FindFieldByNumber(static_cast<int>(tag >> 3)), tag & 7))
        return false;
    }
    return input_.ConsumedEntireMessage();
  }

  size_t total() const { return total_; }

 private:
  enum WireType { kVarint, kFixed64, kDelimited, kFixed32 = 5 };
  static constexpr size_t kBlockBytes = 48;  // a string, or a map's node, with the heap's overhead

  size_t SizeOf(const Descriptor& type) {
    size_t& bytes = sizes_[&type];
    if (bytes == 0) {
      const auto* empty =
          google::protobuf::MessageFactory::generated_factory()->GetPrototype(&type);
      bytes = kBlockBytes + (type.options().map_entry() ? kBlockBytes : empty->SpaceUsedLong());
    }
    return bytes;
  }

  bool AddField(const google::protobuf::FieldDescriptor* field, uint32_t wire_type) {
    // The parser keeps unexpected fields in a list, which takes memory too.
    if (field == nullptr || wire_type != WireTypeOf(*field)) total_ += 4 * kBlockBytes;
    uint64_t value = 0;
    if (wire_type == kFixed64 || wire_type == kFixed32)
      return input_.Skip(wire_type == kFixed64 ? 8 : 4);
    // Reject protobuf groups, which no release of ours writes.
    if ((wire_type != kVarint && wire_type != kDelimited) || !input_.ReadVarint64(&value))
      return false;
    if (wire_type == kVarint) return true;
    if (value > static_cast<uint64_t>(input_.BytesUntilLimit())) return false;
    if (field == nullptr || field->message_type() == nullptr) {
      total_ += kBlockBytes + value * (field != nullptr && field->is_packable() ? 8 : 1);
      return input_.Skip(static_cast<int>(value));
    }
    const auto [outer, depth_left] =
        input_.IncrementRecursionDepthAndPushLimit(static_cast<int>(value));
    return depth_left >= 0 && Add(*field->message_type()) &&
           input_.DecrementRecursionDepthAndPopLimit(outer);
  }

  static uint32_t WireTypeOf(const google::protobuf::FieldDescriptor& field) {
    using Field = google::protobuf::FieldDescriptor;
    if (field.cpp_type() == Field::CPPTYPE_MESSAGE || field.cpp_type() == Field::CPPTYPE_STRING ||
        field.is_packed()) {
      return kDelimited;
    }
    return field.cpp_type() == Field::CPPTYPE_DOUBLE ? kFixed64 : kVarint;
  }

  google::protobuf::io::CodedInputStream input_;
  size_t limit_;
  size_t total_ = 0;
  absl::flat_hash_map<const Descriptor*, size_t> sizes_;
};

}  // namespace

std::optional<size_t> ParsedSize(std::string_view bytes, const Descriptor& type, size_t limit) {
  Appraiser appraiser(bytes, limit);
  if (!appraiser.Add(type) && appraiser.total() <= limit) return std::nullopt;
  return appraiser.total();
}

}  // namespace spind
