#include "lib/join/combiner.h"

#include "lib/profile/sums.h"

namespace spind {
namespace {

template <typename Message>
void Shift(Message& message, double seconds) {
  message.set_start_s(message.start_s() + seconds);
  message.set_end_s(message.end_s() + seconds);
}

// Joins two parts of a thread's life. The result has the later description and the earlier start.
void Continue(v1::Thread& sum, v1::Thread later) {
  later.set_start_s(sum.start_s());
  Add(later, sum);
  for (v1::Spin& spin : *later.mutable_spin()) spin.set_threads(1);
  sum = std::move(later);
}

void Continue(v1::Process& sum, v1::Process later) {
  later.set_start_s(sum.start_s());
  if (sum.mpi_from_s() > 0) later.set_mpi_from_s(sum.mpi_from_s());
  if (!sum.probed().empty()) later.mutable_probed()->Swap(sum.mutable_probed());
  later.mutable_threads()->Swap(sum.mutable_threads());
  Add(later, sum);
  sum = std::move(later);
}

}  // namespace

double EarliestStart(const std::vector<v1::Profile>& profiles) {
  return std::ranges::min_element(profiles, {}, &v1::Profile::start_unix_s)->start_unix_s();
}

void NameAfter(const v1::Profile& chief, v1::Profile& sum) {
  sum.set_command(chief.command());
  sum.set_pid(chief.pid());
  sum.set_host(chief.host());
  *sum.mutable_machine() = chief.machine();
  if (chief.has_job()) *sum.mutable_job() = chief.job();
  sum.mutable_hardware()->set_unavailable(chief.hardware().events().empty()
                                              ? chief.hardware().unavailable()
                                              : "they are not added up over nodes. Ask one");
}

void FillPath(google::protobuf::RepeatedPtrField<v1::StackTime>& path, double wall_s) {
  for (const v1::StackTime& time : path) wall_s -= time.seconds();
  if (path.empty() || wall_s < 1e-6) return;
  *path.Add() = StackSums::ToMessage({.thread = path[0].thread(),
                                      .state = State::kBlocked,
                                      .reason = WaitReason::kOther,
                                      .unknown = true},
                                     wall_s);
}

v1::StackTime Combiner::Numbers::Of(const v1::StackTime& time) const {
  v1::StackTime result = time;
  result.set_thread(threads[time.thread()]);
  result.set_node(nodes[time.node()]);
  result.set_woken_by(threads[time.woken_by()]);
  result.set_object(objects[time.object()]);
  result.set_link(links[time.link()]);
  return result;
}

void Combiner::Append(const v1::Profile& part) {
  const Numbers numbers = Add(part);
  v1::Stacks& sum = stacks_.stacks();
  for (const v1::StackTime& time : part.stacks().path()) *sum.add_path() = numbers.Of(time);
  sum.clear_standstill();
  for (const v1::StackTime& stop : part.stacks().standstill())
    *sum.add_standstill() = numbers.Of(stop);
  sum.set_standstill_s(part.stacks().standstill_s() + part.start_unix_s() - sum_.start_unix_s());
  for (v1::Meeting meeting : part.stacks().meetings()) {
    meeting.set_thread(numbers.threads[meeting.thread()]);
    meeting.set_node(numbers.nodes[meeting.node()]);
    *sum.add_meetings() = std::move(meeting);
  }
}

Combiner::Numbers Combiner::AddBeside(const v1::Profile& other) {
  live_processes_.clear();
  return Add(other);
}

Combiner::Numbers Combiner::Add(const v1::Profile& more) {
  const double shift_s = more.start_unix_s() - sum_.start_unix_s();
  sum_.set_wall_s(std::max(sum_.wall_s(), shift_s + more.wall_s()));
  AddSums(sum_, more);
  auto timed = more.timed();
  for (v1::Timed& one : timed) one.set_slowest_start_s(one.slowest_start_s() + shift_s);
  spind::Add(*sum_.mutable_timed(), timed);
  lacks_counts_ = lacks_counts_ || (more.has_mpi() && more.mpi().detail().counts().empty());
  spind::Add(*sum_.mutable_lost(), more.lost());
  for (const std::string& note : more.notes()) {
    if (std::count(sum_.notes().begin(), sum_.notes().end(), note) == 0) sum_.add_notes(note);
  }
  Numbers numbers{AddProcesses(more, shift_s)};
  has_stacks_ = has_stacks_ || more.has_stacks();
  AddStacks(more.stacks(), numbers);
  return numbers;
}

// Returns the id of each thread, by its number in `more`.
std::vector<Combiner::ThreadId> Combiner::AddProcesses(const v1::Profile& more, double shift_s) {
  std::vector<ThreadId> ids = {0};
  std::map<uint32_t, int> still_live;
  for (v1::Process process : more.processes()) {
    google::protobuf::RepeatedPtrField<v1::Thread> threads;
    threads.Swap(process.mutable_threads());
    Shift(process, shift_s);
    if (process.mpi_from_s() > 0) process.set_mpi_from_s(process.mpi_from_s() + shift_s);
    for (v1::ProbedLibrary& library : *process.mutable_probed())
      library.set_counted_from_s(library.counted_from_s() + shift_s);
    const auto earlier = live_processes_.extract(process.pid());
    const int index = earlier ? earlier.mapped() : sum_.processes_size();
    if (!process.exited() && process.pid() != 0) still_live[process.pid()] = index;
    if (earlier) {
      Continue(*sum_.mutable_processes(index), std::move(process));
    } else {
      *sum_.add_processes() = std::move(process);
    }
    v1::Process& home = *sum_.mutable_processes(index);
    for (v1::Thread& thread : threads) {
      Shift(thread, shift_s);
      const auto before = live_threads_.extract({index, thread.tid()});
      const int place = before ? before.mapped() : home.threads_size();
      ids.push_back(ids_.try_emplace({index, place}, ids_.size() + 1).first->second);
      if (!thread.exited() && thread.tid() != 0) live_threads_[{index, thread.tid()}] = place;
      if (before) {
        Continue(*home.mutable_threads(place), std::move(thread));
      } else {
        *home.add_threads() = std::move(thread);
      }
    }
  }
  live_processes_ = std::move(still_live);
  return ids;
}

void Combiner::AddStacks(const v1::Stacks& more, Numbers& numbers) {
  std::vector<uint32_t> frames;
  for (const v1::Frame& frame : more.frames()) frames.push_back(stacks_.AddFrame(frame));
  auto& [ids, nodes, objects, links] = numbers;
  for (int i = 0; i < more.node_frames_size(); ++i)
    nodes.push_back(stacks_.AddNode(nodes[more.node_callers(i)], frames[more.node_frames(i)]));
  spind::Add(*stacks_.stacks().mutable_code(), more.code());
  for (const v1::Object& object : more.objects()) objects.push_back(stacks_.AddObject(object));
  for (const v1::StackTime& link : more.links())
    links.push_back(stacks_.AddLink(StackSums::KeyOf(numbers.Of(link))));
  for (const v1::StackTime& time : more.times())
    stacks_.AddTime(StackSums::KeyOf(numbers.Of(time)), time.seconds());
  for (int i = 0; i < more.creators_size() && i + 1 < std::ssize(ids); ++i) {
    if (more.creators(i) != 0) creators_[ids[i + 1]] = nodes[more.creators(i)];
  }
}

v1::Profile Combiner::Take() {
  v1::Stacks& stacks = stacks_.stacks();
  std::vector<uint32_t> numbers(ids_.size() + 1);
  for (const auto& [place, id] : ids_) {
    stacks.add_creators(creators_[id]);
    numbers[id] = stacks.creators_size();
    spind::Add(*sum_.mutable_spin(), sum_.processes(place.first).threads(place.second).spin());
  }
  for (auto* times : {stacks.mutable_times(), stacks.mutable_path(), stacks.mutable_links(),
                      stacks.mutable_standstill()}) {
    for (v1::StackTime& time : *times) {
      time.set_thread(numbers[time.thread()]);
      time.set_woken_by(numbers[time.woken_by()]);
    }
  }
  for (v1::Meeting& meeting : *stacks.mutable_meetings())
    meeting.set_thread(numbers[meeting.thread()]);
  for (int i = 0; lacks_counts_ && i < sum_.mpi().detail().counts_size(); ++i)
    sum_.mutable_mpi()->mutable_detail()->mutable_counts(i)->mutable_calls()->set_lower_bound(true);
  if (has_stacks_) *sum_.mutable_stacks() = std::move(stacks);
  return std::move(sum_);
}

}  // namespace spind
