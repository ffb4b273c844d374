// A saved profile is anybody's file. This changes fields of a real one, and shows it in every view.
#include <fuzzer/FuzzedDataProvider.h>

#include "client/annotate/listing.h"
#include "client/compare/diff.h"
#include "client/export/formats.h"
#include "client/views/calls.h"
#include "client/views/comparison.h"
#include "client/views/json.h"
#include "client/views/mpi.h"
#include "client/views/path.h"
#include "client/views/report.h"
#include "client/views/tree.h"
#include "client/views/workload.h"
#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/join.h"
#include "lib/profile/parsed_size.h"
#include "lib/profile/profile_file.h"

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using spind::v1::Profile;

// The one of format 1, cut down to a size that is quick to show.
const Profile& Seed() {
  static const Profile kSeed = [] {
    Profile seed = spind::LoadProfile(SEED_PROFILE).value();
    const auto keep = [](auto& list, int most) {
      while (list.size() > most) list.RemoveLast();
    };
    keep(*seed.mutable_phases(), 2);
    keep(*seed.mutable_stacks()->mutable_phases(), 2);
    keep(*seed.mutable_stacks()->mutable_times(), 20);
    // That release had no path.
    spind::v1::Stacks& stacks = *seed.mutable_stacks();
    stacks.add_objects()->set_kind("mutex");
    stacks.mutable_times(0)->set_object(1);
    *stacks.add_links() = stacks.times(0);
    stacks.mutable_times(1)->set_link(1);
    *stacks.mutable_path() = *stacks.mutable_standstill() = stacks.times();
    spind::AddPath(seed);
    // Nor had it ranks.
    seed.mutable_processes(0)->set_rank(0);
    stacks
        .mutable_frames(
            static_cast<int>(stacks.node_frames(static_cast<int>(stacks.times(0).node()) - 1)))
        ->set_name("PMPI_Send");
    spind::v1::Meeting& meeting = *stacks.add_meetings();
    meeting.set_thread(stacks.times(0).thread());
    meeting.set_node(stacks.times(0).node());
    meeting.set_seconds(1);
    spind::AddMpi(seed);
    seed.mutable_mpi()->mutable_detail()->add_counts()->set_function("MPI_Send");
    // Nor code, libraries or timed functions.
    spind::v1::Code& code = *stacks.add_code();
    *code.mutable_frame() = seed.functions(0).frame();
    code.set_instructions("\xf2\x0f\x58\xc1\xeb\xfa");  // a loop of one addition
    code.set_seconds(1);
    code.add_spots()->set_own_s(1);
    spind::AddLibraries(seed);
    seed.add_timed()->add_histogram()->set_count(1);
    seed.mutable_timed(0)->set_counted(1);
    seed.mutable_timed(0)->set_count(1);
    if (!spind::IsSound(seed) || seed.mpi().ranks() != 1) abort();
    return seed;
  }();
  return kSeed;
}

void Change(Message& message, FuzzedDataProvider& input) {
  const auto& type = *message.GetDescriptor();
  const auto& access = *message.GetReflection();
  const FieldDescriptor* field =
      type.field(input.ConsumeIntegralInRange(0, type.field_count() - 1));
  if (field->is_map() || input.ConsumeIntegral<uint8_t>() < 16)
    return access.ClearField(&message, field);
  if (field->message_type() != nullptr) {
    if (!field->is_repeated()) return Change(*access.MutableMessage(&message, field), input);
    const int index = input.ConsumeIntegralInRange(0, access.FieldSize(message, field));
    return Change(index == access.FieldSize(message, field)
                      ? *access.AddMessage(&message, field)
                      : *access.MutableRepeatedMessage(&message, field, index),
                  input);
  }
  // Any other value is written as it would come from a file.
  google::protobuf::UnknownFieldSet wire;
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    wire.AddLengthDelimited(
        field->number(), input.PickValueInArray(
                             {"", "spin", "python", "idle", "blocked", "pipe", "\033[2J", "0-9"}));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    wire.AddFixed64(field->number(), std::bit_cast<uint64_t>(input.PickValueInArray(
                                         {0.0, -1.0, 1e-300, 3.0, 1e12, -1e12, 1e40})));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
    const float value = input.PickValueInArray({0.0F, -1.0F, 1e-30F, 3.0F, 1e12F});
    if (access.FieldSize(message, field) > 0)
      return access.SetRepeatedFloat(&message, field, 0, value);
  } else {
    wire.AddVarint(field->number(), input.PickValueInArray<uint64_t>(
                                        {0, 1, 2, 1000, INT32_MAX, UINT32_MAX, UINT64_MAX}));
  }
  std::string bytes;
  wire.SerializeToString(&bytes);
  message.MergeFromString(bytes);
}

std::string Show(Profile profile, FuzzedDataProvider& input) {
  const spinctl::Screen screen{.unicode = input.ConsumeBool()};
  if (input.ConsumeBool()) {
    Profile other = Seed();
    other.mutable_mpi()->mutable_detail()->mutable_ranks(0)->set_rank(1);
    if (input.ConsumeBool()) spind::Condense(profile, 1);
    std::vector<spind::v1::Node> nodes(2);
    nodes[1].set_host("other");
    profile = spind::JoinNodes(nodes, {profile, other}, spind::Alignment::kAskedAtOnce);
  }
  if (input.ConsumeBool()) {
    auto cut = spind::Narrow(profile, 0, 0.15);
    if (!cut.ok()) return "";
    profile = *std::move(cut);
  }
  using Order = spinctl::TreeOptions::Order;
  switch (input.ConsumeIntegralInRange(0, 9)) {
    case 0:
      return ReportView(profile, screen) + TopView(profile, screen) + CallsView(profile, screen) +
             WhyView(profile, screen) + MpiView(profile, input.ConsumeBool(), screen);
    case 1:
      return WorkloadView(profile, input.ConsumeBool(), screen);
    case 2:
      return TreeView(profile,
                      {input.PickValueInArray({Order::kTopDown, Order::kBottomUp, Order::kFlat})},
                      screen);
    case 3:
      return DiffView(spinctl::Compare(Seed(), profile), screen);
    case 4:
      return spinctl::JsonView(profile) + spinctl::ToFolded(profile);
    case 5:
      return spinctl::ToPprof(profile).empty() ? "" : spinctl::ToTrace(profile);
    case 6:
      return spinctl::ToHtml(profile);
    case 7:
      return ListingOf(spinctl::AnnotateFunction(profile, Seed().functions(0).frame()),
                       input.ConsumeBool(), screen);
    default:
      return ReportView(spind::JoinParts({Seed(), profile}), screen);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  spind::DecodeProfile(bytes).IgnoreError();
  spind::ParsedSize(bytes, *Profile::descriptor(), 1 << 20);

  FuzzedDataProvider input(data, size);
  Profile profile = Seed();
  for (int changes = input.ConsumeIntegralInRange(1, 12); changes > 0; --changes)
    Change(profile, input);
  if (spind::IsSound(profile) && Show(std::move(profile), input).find('\033') != std::string::npos)
    abort();
  return 0;
}
