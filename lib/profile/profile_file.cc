#include "lib/profile/profile_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <zlib.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "lib/base/fd.h"
#include "lib/profile/parsed_size.h"
#include "lib/profile/stacks.h"

namespace spind {
namespace {

using google::protobuf::FieldDescriptor;

// As in PNG, the first byte and the line ending show up a transfer in text mode.
constexpr std::string_view kMagic = "\x89SPIND\r\n";
constexpr uint32_t kVersion = 1;
constexpr uint32_t kMaxProfileBytes = 256 << 20;
constexpr size_t kMemoryOfAny = 384 << 20;
constexpr size_t kMemoryOfAByte = 200;  // for each byte of the file
constexpr double kMaxSeconds = 1e12;
constexpr double kMaxNumber = 1e40;

struct Header {
  std::array<char, kMagic.size()> magic;
  uint32_t version;
  uint32_t stored_bytes;
  uint32_t profile_bytes;
};
static_assert(sizeof(Header) == 20 && std::endian::native == std::endian::little);

absl::Status Truncated() {
  return absl::DataLossError("is cut short. Copy it again, or record it again");
}

absl::Status Damaged() {
  return absl::DataLossError("is damaged. Copy it again, or record it again");
}

absl::StatusOr<Header> DecodeHeader(std::string_view bytes) {
  if (bytes.empty())
    return absl::DataLossError("is empty. Record it again with `spinctl run -o FILE`");
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    if (bytes.find("SPIND") < kMagic.size()) {
      return absl::DataLossError("was changed as if it were text. Copy it again, in binary mode");
    }
    return absl::InvalidArgumentError(
        "is not a spind profile. Make one with `spinctl run -o FILE` or `spinctl record`");
  }
  Header header{};
  if (bytes.size() < sizeof(header)) return Truncated();
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version > kVersion) {
    return absl::FailedPreconditionError(fmt::format(
        "has format version {}, and this spinctl reads up to {}. Open it with a newer spinctl",
        header.version, kVersion));
  }
  if (header.version == 0) return Damaged();
  if (std::max(header.stored_bytes, header.profile_bytes) > kMaxProfileBytes) {
    return absl::ResourceExhaustedError(
        fmt::format("is damaged, or larger than the limit of {} MB. Record a shorter stretch",
                    kMaxProfileBytes >> 20));
  }
  return header;
}

// Rejects NaN and huge values, so that no view has to handle them.
bool NumbersAreSane(const google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
        const double value = field->is_repeated() ? reflection.GetRepeatedDouble(message, field, i)
                                                  : reflection.GetDouble(message, field);
        const bool is_time = field->name().ends_with("_s") || field->name() == "seconds";
        if (std::isnan(value) || std::abs(value) > (is_time ? kMaxSeconds : kMaxNumber))
          return false;
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE &&
                 !NumbersAreSane(field->is_repeated()
                                     ? reflection.GetRepeatedMessage(message, field, i)
                                     : reflection.GetMessage(message, field))) {
        return false;
      }
    }
  }
  return true;
}

bool RanksAreSound(const v1::MpiDetail& detail) {
  const auto sane = [](float value) { return value >= 0 && value <= kMaxSeconds; };
  const auto sound = [&](const v1::RankDetail& rank) {
    const auto fits = [&](const auto* column) {
      return column->size() == rank.places_size() && std::ranges::all_of(*column, sane);
    };
    return std::ranges::all_of(std::array{&rank.seconds(), &rank.work_s(), &rank.copy_s(),
                                          &rank.behind_s(), &rank.alone_s(), &rank.awaited_s()},
                               fits) &&
           std::ranges::all_of(rank.timeline(), sane) &&
           std::ranges::all_of(rank.places(), [&](uint32_t place) {
             return std::cmp_less(place, detail.places_size());
           });
  };
  return std::ranges::all_of(detail.ranks(), sound);
}

bool IndicesAreSound(const v1::Profile& profile) {
  return StacksAreSound(profile) && RanksAreSound(profile.mpi().detail()) &&
         std::ranges::all_of(profile.stacks().members(), [](const v1::Profile& member) {
           return member.stacks().members().empty() && IndicesAreSound(member);
         });
}

}  // namespace

bool IsSound(const v1::Profile& profile) {
  return NumbersAreSane(profile) && IndicesAreSound(profile);
}

std::string EncodeProfile(const v1::Profile& profile) {
  const std::string plain = profile.SerializeAsString();
  uLongf stored = compressBound(plain.size());
  std::string bytes(sizeof(Header) + stored, '\0');
  compress2(reinterpret_cast<Bytef*>(bytes.data() + sizeof(Header)), &stored,
            reinterpret_cast<const Bytef*>(plain.data()), plain.size(), Z_BEST_SPEED);
  Header header{{}, kVersion, static_cast<uint32_t>(stored), static_cast<uint32_t>(plain.size())};
  kMagic.copy(header.magic.data(), kMagic.size());
  std::memcpy(bytes.data(), &header, sizeof(header));
  bytes.resize(sizeof(Header) + stored);
  return bytes;
}

absl::StatusOr<v1::Profile> DecodeProfile(std::string_view bytes) {
  const auto header = DecodeHeader(bytes);
  RETURN_IF_ERROR(header.status());
  const std::string_view stored = bytes.substr(sizeof(Header));
  if (stored.size() < header->stored_bytes) return Truncated();
  // Left uninitialised, so that a false size costs no memory.
  const auto plain = std::make_unique_for_overwrite<Bytef[]>(header->profile_bytes);
  uLongf size = header->profile_bytes;
  v1::Profile profile;
  const google::protobuf::LogSilencer quiet;
  if (stored.size() > header->stored_bytes ||
      uncompress(plain.get(), &size, reinterpret_cast<const Bytef*>(stored.data()),
                 stored.size()) != Z_OK ||
      size != header->profile_bytes) {
    return Damaged();
  }
  const size_t limit = kMemoryOfAny + kMemoryOfAByte * stored.size();
  const std::optional<size_t> memory = ParsedSize(
      {reinterpret_cast<const char*>(plain.get()), size}, *v1::Profile::descriptor(), limit);
  if (memory > limit) {
    return absl::ResourceExhaustedError(fmt::format(
        "would take over {} MB of memory, which no profile of its size does. Record it again",
        limit >> 20));
  }
  if (!memory || !profile.ParseFromArray(plain.get(), static_cast<int>(size)) || !IsSound(profile))
    return Damaged();
  return profile;
}

absl::StatusOr<v1::Profile> LoadProfile(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  absl::StatusOr<std::string> bytes;
  if (file.valid()) bytes = file.Read(sizeof(Header));
  if (!bytes.ok()) {
    return absl::NotFoundError(
        fmt::format("{}. Give a saved profile, or a running job with --pid or --job",
                    MessageOf(SystemError("cannot read " + path))));
  }
  if (const auto header = DecodeHeader(*bytes); header.ok()) {
    *bytes += file.Read(header->stored_bytes + 1).value_or("");
  }
  auto profile = DecodeProfile(*bytes);
  if (profile.ok()) return profile;
  return absl::Status(profile.status().code(), path + " " + MessageOf(profile.status()));
}

}  // namespace spind
