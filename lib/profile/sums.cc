#include "lib/profile/sums.h"

#include <map>

#include "lib/catalog/runtimes.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

using google::protobuf::FieldDescriptor;
template <typename Message>
using List = google::protobuf::RepeatedPtrField<Message>;

// For a message whose fields are all amounts.
void AddEachField(google::protobuf::Message& sum, const google::protobuf::Message& more) {
  const auto& fields = *sum.GetReflection();
  for (int i = 0; i < sum.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = sum.GetDescriptor()->field(i);
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      fields.SetDouble(&sum, field, fields.GetDouble(sum, field) + fields.GetDouble(more, field));
    } else {
      fields.SetUInt64(&sum, field, fields.GetUInt64(sum, field) + fields.GetUInt64(more, field));
    }
  }
}

// Entries with the same key are added, and the others are appended.
template <typename Message, typename KeyOfEntry, typename AddEntry>
void Merge(List<Message>& sum, const List<Message>& more, KeyOfEntry key_of, AddEntry add) {
  std::map<decltype(key_of(more[0])), Message*> known;
  for (Message& entry : sum) known[key_of(entry)] = &entry;
  for (const Message& entry : more) {
    if (Message*& same = known[key_of(entry)]; same != nullptr) {
      add(*same, entry);
    } else {
      *(same = sum.Add()) = entry;
    }
  }
  KeepLargest(sum, sum.size());
}

void AddCallers(List<v1::Caller>& sum, const List<v1::Caller>& more) {
  Merge(
      sum, more, [](const v1::Caller& one) { return one.frame().SerializeAsString(); },
      [](v1::Caller& a, const v1::Caller& b) { a.set_seconds(a.seconds() + b.seconds()); });
}

void AddIntervals(List<v1::Interval>& sum, const List<v1::Interval>& more) {
  Merge(
      sum, more, [](const v1::Interval& one) { return one.seconds(); },
      [](v1::Interval& a, const v1::Interval& b) { a.set_count(a.count() + b.count()); });
  std::reverse(sum.pointer_begin(), sum.pointer_end());
}

void AddTimed(v1::Timed& sum, const v1::Timed& more) {
  const auto own = static_cast<double>(sum.counted() - sum.untimed());
  const auto other = static_cast<double>(more.counted() - more.untimed());
  if (other > 0) {
    sum.set_mean_s((own * sum.mean_s() + other * more.mean_s()) / (own + other));
    sum.set_min_s(own > 0 ? std::min(sum.min_s(), more.min_s()) : more.min_s());
  }
  if (more.max_s() > sum.max_s()) {
    sum.set_max_s(more.max_s());
    *sum.mutable_slowest() = more.slowest();
    *sum.mutable_slowest_time() = more.slowest_time();
    sum.set_slowest_start_s(more.slowest_start_s());
  }
  sum.set_count(sum.count() + more.count());
  sum.set_counted(sum.counted() + more.counted());
  sum.set_untimed(sum.untimed() + more.untimed());
  sum.set_estimated(sum.estimated() || more.estimated());
  sum.set_lower_bound(sum.lower_bound() || more.lower_bound());
  sum.set_seconds(sum.seconds() + more.seconds());
  AddEachField(*sum.mutable_time(), more.time());
  AddIntervals(*sum.mutable_histogram(), more.histogram());
  AddCallers(*sum.mutable_callers(), more.callers());
}

// Leaves one spot for each byte.
void MergeSpots(v1::Code& code) {
  List<v1::CodeSpot> all;
  all.Swap(code.mutable_spots());
  Merge(
      *code.mutable_spots(), all, [](const v1::CodeSpot& one) { return one.at(); },
      [](v1::CodeSpot& a, const v1::CodeSpot& b) {
        if (b.seconds() > a.seconds()) a.set_callee(b.callee()), a.set_line(b.line());
        a.set_seconds(a.seconds() + b.seconds());
        a.set_spin_s(a.spin_s() + b.spin_s());
        a.set_own_s(a.own_s() + b.own_s());
        a.set_samples(a.samples() + b.samples());
        a.set_polls(a.polls() || b.polls());
      });
}

// Adds the fields that Call and Shape share. `gflops` is averaged over the time that has a rate.
template <typename Message>
void AddTimes(Message& sum, const Message& more) {
  const auto rated_s = [](const Message& one) { return one.gflops() > 0 ? one.elapsed_s() : 0; };
  if (rated_s(more) > 0)
    sum.set_gflops((sum.gflops() * rated_s(sum) + more.gflops() * rated_s(more)) /
                   (rated_s(sum) + rated_s(more)));
  sum.set_count(sum.count() + more.count());
  sum.set_seconds(sum.seconds() + more.seconds());
  sum.set_elapsed_s(sum.elapsed_s() + more.elapsed_s());
  AddCallers(*sum.mutable_callers(), more.callers());
}

template <typename Message>
void AddLedger(Message& sum, const Message& more) {
  AddEachField(*sum.mutable_time(), more.time());
  AddEachField(*sum.mutable_blocked(), more.blocked());
  sum.set_unsampled_s(sum.unsampled_s() + more.unsampled_s());
  sum.set_stolen_s(sum.stolen_s() + more.stolen_s());
}

}  // namespace

void Add(v1::Lost& sum, const v1::Lost& more) { AddEachField(sum, more); }
void Add(v1::Ledger& sum, const v1::Ledger& more) { AddEachField(sum, more); }
void Add(v1::Blocked& sum, const v1::Blocked& more) { AddEachField(sum, more); }

void Add(v1::Ledger& sum, State state, double seconds) {
  state == State::kWork       ? sum.set_work_s(sum.work_s() + seconds)
  : state == State::kSpin     ? sum.set_spin_s(sum.spin_s() + seconds)
  : state == State::kRunqueue ? sum.set_runqueue_s(sum.runqueue_s() + seconds)
                              : sum.set_blocked_s(sum.blocked_s() + seconds);
}

void Add(v1::Counters& sum, const v1::Counters& more) {
  const uint64_t peak = std::max(sum.peak_memory_bytes(), more.peak_memory_bytes());
  AddEachField(sum, more);
  sum.set_peak_memory_bytes(peak);
}

void Add(List<v1::Spin>& sum, const List<v1::Spin>& more) {
  Merge(
      sum, more,
      [](const v1::Spin& one) { return std::tuple(one.runtime(), one.library(), one.kind()); },
      [](v1::Spin& a, const v1::Spin& b) {
        a.set_seconds(a.seconds() + b.seconds());
        a.set_threads(a.threads() + b.threads());
      });
}

void Add(List<v1::Call>& sum, const List<v1::Call>& more) {
  Merge(
      sum, more, [](const v1::Call& one) { return one.routine(); },
      [](v1::Call& a, const v1::Call& b) {
        AddTimes(a, b);
        a.set_counted(a.counted() + b.counted());
        a.set_estimated(a.estimated() || b.estimated());
        a.set_lower_bound(a.lower_bound() || b.lower_bound());
        a.set_worker_s(a.worker_s() + b.worker_s());
        Merge(
            *a.mutable_shapes(), b.shapes(),
            [](const v1::Shape& one) { return std::tuple(one.m(), one.n(), one.k()); },
            AddTimes<v1::Shape>);
      });
}

void Add(List<v1::MpiCount>& sum, const List<v1::MpiCount>& more) {
  const auto add_each = [](auto& sums, const auto& terms) {
    sums.Resize(std::max(sums.size(), terms.size()), 0);
    for (int i = 0; i < terms.size(); ++i) sums[i] += terms[i];
  };
  for (const v1::MpiCount& other : more) {
    const auto same = std::ranges::find(sum, other.function(), &v1::MpiCount::function);
    v1::MpiCount& own = same == sum.end() ? *sum.Add() : *same;
    own.set_function(other.function());
    own.set_fast_calls(own.fast_calls() + other.fast_calls());
    own.set_fast_s(own.fast_s() + other.fast_s());
    add_each(*own.mutable_size_calls(), other.size_calls());
    add_each(*own.mutable_size_bytes(), other.size_bytes());
    v1::MpiCalls& calls = *own.mutable_calls();
    calls.set_count(calls.count() + other.calls().count());
    calls.set_counted(calls.counted() + other.calls().counted());
    calls.set_estimated(calls.estimated() || other.calls().estimated());
    calls.set_lower_bound(calls.lower_bound() || other.calls().lower_bound());
  }
}

void Add(List<v1::Timed>& sum, const List<v1::Timed>& more) {
  Merge(
      sum, more, [](const v1::Timed& one) { return std::pair(one.name(), one.library()); },
      AddTimed);
}

void Add(List<v1::Library>& sum, const List<v1::Library>& more) {
  Merge(
      sum, more, [](const v1::Library& one) { return one.path(); },
      [](v1::Library& a, const v1::Library& b) {
        a.set_seconds(a.seconds() + b.seconds());
        a.set_unnamed_s(a.unnamed_s() + b.unnamed_s());
        a.set_spin_s(a.spin_s() + b.spin_s());
        if (a.package().empty()) a.set_package(b.package());
        if (a.setting().empty()) a.set_setting(b.setting());
      });
}

void Add(List<v1::Code>& sum, const List<v1::Code>& more) {
  constexpr int kMostPieces = 64;
  constexpr size_t kMostBytes = 256 << 10;
  // The same JIT function has another address in each process.
  const auto key = [](const v1::Code& one) {
    return std::tuple(one.frame().name(), one.frame().library(), one.instructions());
  };
  Merge(sum, more, key, [](v1::Code& a, const v1::Code& b) {
    a.set_seconds(a.seconds() + b.seconds());
    a.mutable_spots()->MergeFrom(b.spots());
  });
  int kept = 0;
  for (size_t bytes = 0; kept < std::min(sum.size(), kMostPieces) && bytes < kMostBytes; ++kept) {
    MergeSpots(sum[kept]);
    bytes += sum[kept].ByteSizeLong();
  }
  sum.DeleteSubrange(kept, sum.size() - kept);
}

void Add(v1::Runtime& sum, const v1::Runtime& more) {
  sum.set_idle_spin_s(sum.idle_spin_s() + more.idle_spin_s());
  sum.set_sync_spin_s(sum.sync_spin_s() + more.sync_spin_s());
  sum.set_dispatches(sum.dispatches() + more.dispatches());
  AddIntervals(*sum.mutable_intervals(), more.intervals());
}

void Add(v1::Allocation& sum, const v1::Allocation& more) {
  sum.set_given_s(sum.given_s() + more.given_s());
  sum.set_work_s(sum.work_s() + more.work_s());
  sum.set_spin_s(sum.spin_s() + more.spin_s());
  sum.set_idle_s(sum.idle_s() + more.idle_s());
  sum.set_recoverable_s(sum.recoverable_s() + more.recoverable_s());
  sum.set_empty_nodes(sum.empty_nodes() + more.empty_nodes());
  sum.set_unknown_nodes(sum.unknown_nodes() + more.unknown_nodes());
}

void Add(v1::Thread& sum, const v1::Thread& more) {
  AddLedger(sum, more);
  Add(*sum.mutable_spin(), more.spin());
  sum.set_lifetime_s(sum.lifetime_s() + more.lifetime_s());
  sum.set_samples(sum.samples() + more.samples());
  sum.set_throttled_periods(sum.throttled_periods() + more.throttled_periods());
  sum.set_folded(sum.folded() + more.folded());
  sum.set_folded_idle(sum.folded_idle() + more.folded_idle());
}

void Add(v1::Process& sum, const v1::Process& more) {
  AddLedger(sum, more);
  Add(*sum.mutable_counters(), more.counters());
  sum.set_grown_bytes(sum.grown_bytes() + more.grown_bytes());
  sum.set_folded(sum.folded() + more.folded());
}

void AddSums(v1::Profile& sum, const v1::Profile& more) {
  sum.set_daemon_cpu_s(sum.daemon_cpu_s() + more.daemon_cpu_s());
  sum.mutable_cpus()->set_others_s(sum.cpus().others_s() + more.cpus().others_s());
  if (more.cpus().others_known()) sum.mutable_cpus()->set_others_known(true);
  AddLedger(sum, more);
  Add(*sum.mutable_counters(), more.counters());
  Add(*sum.mutable_calls(), more.calls());
  if (const auto& counts = more.mpi().detail().counts(); !counts.empty())
    Add(*sum.mutable_mpi()->mutable_detail()->mutable_counts(), counts);
  v1::Sampling& sampling = *sum.mutable_sampling();
  sampling.set_samples(sampling.samples() + more.sampling().samples());
  sampling.set_unclassified_s(sampling.unclassified_s() + more.sampling().unclassified_s());
}

void AddSpinOf(const v1::Process& process, const std::string& library, v1::Runtime& runtime) {
  for (const v1::Thread& thread : process.threads()) {
    for (const v1::Spin& spin : thread.spin()) {
      if (spin.library() != library || spin.runtime() != runtime.name()) continue;
      if (KindOf(spin) == SpinKind::kIdle)
        runtime.set_idle_spin_s(runtime.idle_spin_s() + spin.seconds());
      if (KindOf(spin) == SpinKind::kSync || spin.runtime() == RuntimeOf(0).name)
        runtime.set_sync_spin_s(runtime.sync_spin_s() + spin.seconds());
    }
  }
}

}  // namespace spind
