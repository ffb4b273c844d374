#include "daemon/ingest/sample_book.h"

namespace spind {

void SampleBook::AddTime(const abi::SampleKey& key, StackKey stack, const StackWeight& weight) {
  if (weight.time == Nanos(0)) return;
  if (ThreadSums* sums = census_.SumsOf(ThreadKey{key.thread_key}, key.uid)) {
    sums->AddStack(std::move(stack), weight);
  } else {
    unplaced_ += weight.samples;
  }
}

void SampleBook::Add(const Sums& sums) {
  for (const auto& [key, sum] : sums.samples) {
    if (key.bucket == abi::kOnCpu) stacks_in_kernel_ += sum.count;
    AddTime(key, {stacks_.TraceOf(key), nullptr, static_cast<abi::Bucket>(key.bucket)},
            {Nanos(sum.ns), sum.count});
  }
  for (const auto& [key, count] : sums.calls) {
    if (ThreadSums* thread = census_.SumsOf(ThreadKey{key.thread_key}, key.uid)) {
      thread->calls[ToCallKey(key.call)].counted += count;
    }
  }
}

void SampleBook::Add(UnfinishedStack sample) {
  const abi::Charge charge = sample.charge;
  if (charge.key.bucket == abi::kOnCpu && charge.ticket == 0 && charge.runqueue_ns == 0)
    ++stacks_in_daemon_;
  const LateTraceRef late =
      charge.ticket != 0 ? Expect(charge.ticket) : std::make_shared<LateTrace>();
  walker_.Finish(std::move(sample), late);
  AddTime(charge.key, {{}, late, static_cast<abi::Bucket>(charge.key.bucket)},
          {Nanos(charge.ns), 1});
  AddTime(charge.key, {{}, late, abi::kRunqueue}, {Nanos(charge.runqueue_ns), 1});
}

void SampleBook::Add(const abi::Charge& ticketed) {
  LateTrace& late = *Expect(ticketed.ticket);
  if (!late.done) late = {ticketed.provisional == 0, stacks_.TraceOf(ticketed.key)};
}

LateTraceRef SampleBook::Expect(uint64_t ticket) {
  Ticket& entry = tickets_[ticket];
  entry.last_cut = cuts_;
  return entry.trace;
}

LateTraceRef SampleBook::ExpectCreator(ThreadKey thread) { return Expect(Raw(thread)); }

void SampleBook::AddClaims(const std::vector<abi::ThreadReading>& readings) {
  ++cuts_;
  for (const abi::ThreadReading& reading : readings) {
    if (reading.ticket == 0 || reading.bucket == abi::kOnCpu || reading.bucket == abi::kExited)
      continue;
    AddTime({.thread_key = reading.thread_key, .uid = reading.uid},
            {{}, Expect(reading.ticket), static_cast<abi::Bucket>(reading.bucket)},
            {Nanos(reading.claimed_ns), 0});
  }
  // A stack comes at most a moment after its wait was last seen.
  absl::erase_if(tickets_, [this](const auto& entry) { return entry.second.last_cut + 2 < cuts_; });
}

void SampleBook::CaptureParked(const Slice& slice) {
  if (!parked_ || (capturing_since_ && !capturing())) return;
  absl::flat_hash_set<const LateTrace*> lacking;
  for (const auto& [thread, sums] : slice.threads) {
    for (const auto& [key, weight] : sums.stacks) {
      if (key.late && !key.late->trace.stack) lacking.insert(key.late.get());
    }
  }
  for (auto& [number, ticket] : tickets_) {
    if (lacking.contains(ticket.trace.get()) && !std::exchange(ticket.asked, true))
      wanted_.push_back(number);
  }
  CaptureWanted();
}

void SampleBook::CaptureWanted() {
  if (capturing_since_ || wanted_.empty() || !parked_) return;
  capturing_since_ = Clock::now();
  pool_.Run(
      [parked = *parked_, tickets = std::exchange(wanted_, {})] {
        parked.Capture(tickets);
        return std::monostate();
      },
      [this](std::monostate /*done*/) {
        capturing_since_.reset();
        CaptureWanted();
      });
}

}  // namespace spind
