#include "daemon/ingest/sample_accumulator.h"

namespace spind {

void SampleAccumulator::AddTime(const abi::SampleKey& key, StackKey stack,
                                const StackWeight& weight) {
  if (weight.time == Nanos(0)) return;
  if (key.before_exec != 0 && threads_.WasLaunched(ThreadKey{key.thread_key})) return;
  if (ThreadSums* sums = threads_.SumsOf(ThreadKey{key.thread_key}, key.uid)) {
    sums->AddStack(std::move(stack), weight);
  } else {
    lost_ += weight.samples;
  }
}

void SampleAccumulator::Add(const Sums& sums) {
  for (const auto& [key, sum] : sums.samples) {
    if (key.bucket == abi::kOnCpu) stacks_in_kernel_ += sum.count;
    const SampleContext context = stacks_.ContextOf(key);
    // A sample at the end of a wait is summed under a blocked key and a runqueue key. We count its
    // loss only once.
    if (!context.stack && key.bucket != abi::kRunqueue) lost_ += sum.count;
    AddTime(key, {context, nullptr, static_cast<abi::Bucket>(key.bucket)},
            {Nanos(sum.ns), sum.count});
  }
  for (const auto& [key, count] : sums.calls) {
    if (ThreadSums* thread = threads_.SumsOf(ThreadKey{key.thread_key}, key.uid)) {
      thread->calls[ToCallKey(key.call)].counted += count;
    }
  }
}

void SampleAccumulator::Add(UnfinishedStack unfinished) {
  const abi::Sample sample = unfinished.sample;
  if (sample.key.bucket == abi::kOnCpu && sample.wait_id == 0 && sample.runqueue_ns == 0)
    ++stacks_in_daemon_;
  const bool leaf_only = unfinished.leaf_only;
  const PendingContextRef pending =
      sample.wait_id != 0 ? Expect(sample.wait_id) : std::make_shared<PendingContext>();
  if (!walker_.Finish(std::move(unfinished), pending) || leaf_only) ++lost_;
  AddTime(sample.key, {{}, pending, static_cast<abi::Bucket>(sample.key.bucket)},
          {Nanos(sample.ns), 1});
  AddTime(sample.key, {{}, pending, abi::kRunqueue}, {Nanos(sample.runqueue_ns), 1});
  AddSteps(sample, nullptr, pending);
}

void SampleAccumulator::Add(const abi::Sample& sample) {
  const SampleContext context = stacks_.ContextOf(sample.key);
  if (sample.wait_id != 0) Expect(sample.wait_id)->Offer(context, sample.provisional != 0);
  AddSteps(sample, context.stack, nullptr);
}

void SampleAccumulator::AddSteps(const abi::Sample& sample, const Stack& stack,
                                 const PendingContextRef& pending) {
  if (sample.period == 0) return;
  const auto add = [&](uint64_t from, uint64_t until, abi::Bucket bucket) {
    Step step{KernelTime(from),
              KernelTime(until),
              Nanos(sample.period),
              ThreadKey{sample.key.thread_key},
              ThreadKey{sample.key.waker},
              stack,
              pending,
              bucket};
    if (bucket == abi::kOnCpu || step.IsAtTick() ||
        (sample.wait_id != 0 && bucket != abi::kRunqueue))
      steps_.emplace_back(sample.key.uid, std::move(step));
  };
  if (sample.began == sample.ended) add(sample.began, sample.ended, abi::kOnCpu);
  if (sample.began < sample.woke)
    add(sample.began, sample.woke, static_cast<abi::Bucket>(sample.key.bucket));
  if (sample.woke < sample.ended) add(sample.woke, sample.ended, abi::kRunqueue);
}

void SampleAccumulator::Add(const abi::RetriesEvent& retries) {
  steps_.emplace_back(retries.uid,
                      Step{KernelTime(retries.began), KernelTime(retries.header.time),
                           Nanos(retries.period), ThreadKey{retries.thread_key},
                           ThreadKey{retries.waker}, nullptr, nullptr, Step::kRetries});
}

PendingContextRef SampleAccumulator::Expect(uint64_t wait_id) {
  OpenWait& entry = open_waits_[wait_id];
  entry.last_cut = cuts_;
  return entry.context;
}

PendingContextRef SampleAccumulator::ExpectCreator(ThreadKey thread) { return Expect(Raw(thread)); }

void SampleAccumulator::AddOpenWaits(const std::vector<abi::ThreadReading>& readings,
                                     Instant time) {
  ++cuts_;
  for (auto& [uid, step] : std::exchange(steps_, {})) {
    if (ThreadSums* sums = threads_.SumsOf(step.thread, uid)) AddStep(sums->steps, std::move(step));
  }
  for (const abi::ThreadReading& reading : readings) {
    if (reading.wait_id == 0 || reading.bucket == abi::kExited) continue;
    const auto bucket =
        static_cast<abi::Bucket>(reading.frozen != 0      ? uint16_t{abi::kBlockedStopped}
                                 : reading.misplaced != 0 ? reading.found_in
                                                          : reading.bucket);
    AddTime({.thread_key = reading.thread_key, .uid = reading.uid},
            {{}, Expect(reading.wait_id), bucket}, {Nanos(reading.open_wait_ns), 0});
    open_waits_[reading.wait_id].user = reading.uid;
    const ThreadKey thread{reading.thread_key};
    const Instant from =
        KernelTime(reading.bucket > abi::kRunqueue
                       ? reading.blocked_since
                       : reading.bucket_since + (reading.misplaced != 0 ? reading.ran_ns : 0));
    if (ThreadSums* sums = threads_.SumsOf(thread, reading.uid); sums != nullptr && from < time)
      AddStep(sums->steps,
              {from, time, Nanos(0), thread, {}, nullptr, Expect(reading.wait_id), bucket});
  }
  // A wait's stack arrives soon after the last reading that saw it, so we can forget older waits.
  absl::erase_if(open_waits_,
                 [this](const auto& entry) { return entry.second.last_cut + 2 < cuts_; });
}

void SampleAccumulator::CaptureParked(const std::vector<Slice>& slices, ParkedCaptures& captures) {
  absl::flat_hash_set<const PendingContext*> lacking;
  for (const Slice& slice : slices) {
    for (const auto& [thread, sums] : slice.threads) {
      for (const auto& [key, weight] : sums.stacks) {
        if (key.pending && !key.pending->context.stack) lacking.insert(key.pending.get());
      }
    }
  }
  for (auto& [wait_id, wait] : open_waits_) {
    if (!wait.asked && lacking.contains(wait.context.get()))
      wait.asked = captures.Want(wait.user, wait_id);
  }
  captures.Start();
}

}  // namespace spind
