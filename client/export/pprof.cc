#include <fmt/format.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "client/export/formats.h"
#include "client/views/call_tree.h"
#include "lib/profile/stacks.h"
#include "spind/internal/pprof.pb.h"

namespace spinctl {
namespace {

class PprofWriter {
 public:
  explicit PprofWriter(const spind::v1::Profile& profile) : profile_(profile) {
    Text("");
    for (const State state : kStates) {
      spind::pprof::Quantity& quantity = *file_.add_quantities();
      quantity.set_name(Text(NameOf(state)));
      quantity.set_unit(Text("nanoseconds"));
    }
    file_.set_default_quantity(Text(NameOf(State::kWork)));
    file_.set_start_unix_ns(Nanoseconds(profile.start_unix_s()));
    file_.set_duration_ns(Nanoseconds(profile.wall_s()));
    // pprof takes the first binary to be the program.
    BinaryOf(profile.processes().empty() ? "" : profile.processes(0).comm());
    for (const spind::v1::Frame& frame : profile.stacks().frames()) AddPlace(frame);
    spind::v1::Frame none;
    none.set_name("[no stack]");
    AddPlace(none);
    const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
    for (const spind::v1::StackTime& time : profile.stacks().times())
      AddSample(time, threads[time.thread()]);
  }

  std::string Compressed() const {
    std::string bytes;
    google::protobuf::io::StringOutputStream output(&bytes);
    google::protobuf::io::GzipOutputStream gzip(&output);
    file_.SerializeToZeroCopyStream(&gzip);
    gzip.Close();
    return bytes;
  }

 private:
  static int64_t Nanoseconds(double seconds) {
    return std::llround(std::clamp(seconds, 0.0, 9e9) * 1e9);
  }

  int64_t Text(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(std::string(text), file_.strings_size());
    if (is_new) file_.add_strings(Harmless(text));
    return entry->second;
  }

  uint64_t BinaryOf(const std::string& library) {
    uint64_t& id = binaries_[library];
    if (id == 0) {
      spind::pprof::Binary& binary = *file_.add_binaries();
      binary.set_id(id = file_.binaries_size());
      binary.set_file(Text(library));
      binary.set_has_names(true);
    }
    return id;
  }

  void AddPlace(const spind::v1::Frame& frame) {
    const std::string name =
        spind::IsPython(frame) ? frame.name() : spind::WholeLabel(frame, false, false);
    uint64_t& id = routines_[{Text(name), Text(frame.file())}];
    if (id == 0) {
      spind::pprof::Routine& routine = *file_.add_routines();
      routine.set_id(id = file_.routines_size());
      // Every Python file has a <module>, so such names get their file added.
      routine.set_name(Text(name.starts_with('<') ? spind::WholeLabel(frame, false, false) : name));
      routine.set_file(Text(frame.file()));
    }
    spind::pprof::Place& place = *file_.add_places();
    place.set_id(file_.places_size());
    place.set_binary(
        BinaryOf(frame.library().empty() ? "[" + frame.kind() + "]" : frame.library()));
    spind::pprof::Line& line = *place.add_lines();
    line.set_routine(id);
    line.set_number(frame.line());
  }

  void AddSample(const spind::v1::StackTime& time, const spind::ThreadOf& whose) {
    const spind::v1::Stacks& stacks = profile_.stacks();
    spind::pprof::Sample& sample = *file_.add_samples();
    for (int node = static_cast<int>(time.node()); node != 0;
         node = static_cast<int>(stacks.node_callers(node - 1)))
      sample.add_places(stacks.node_frames(node - 1) + 1);
    if (time.node() == 0) sample.add_places(file_.places_size());
    for (const State state : kStates)
      sample.add_values(state == StateOf(time) ? Nanoseconds(time.seconds()) : 0);
    const auto tag = [&](std::string_view key, const std::string& text) {
      if (text.empty()) return;
      spind::pprof::Tag& one = *sample.add_tags();
      one.set_key(Text(key));
      one.set_text(Text(text));
    };
    tag("process", whose.process->comm());
    tag("pid", std::to_string(whose.process->pid()));
    tag("thread", whose.thread->comm());
    tag("tid", std::to_string(whose.thread->tid()));
    tag("reason", time.reason());
    tag("host", whose.process->host());
    tag("step", whose.process->step());
    if (whose.process->has_rank()) tag("rank", std::to_string(whose.process->rank()));
  }

  const spind::v1::Profile& profile_;
  spind::pprof::File file_;
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::string, uint64_t> binaries_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, uint64_t> routines_;
};

}  // namespace

std::string ToPprof(const spind::v1::Profile& profile) { return PprofWriter(profile).Compressed(); }

}  // namespace spinctl
