#pragma once

#include "daemon/history/timeline.h"
#include "spind/v1/queries.pb.h"

namespace spind {

// A job is kept in parts. A new part begins when the daemon starts, when the job comes back to the
// node, and when the open part has grown too large. Part numbers come from the clock, so they rise.
using PartNumber = uint64_t;

// The open part of each job that is on the node, or has just left. It belongs to the event loop.
class JobTracker {
 public:
  struct Part {
    // Appends `pending` to the timeline. That takes a pass over the whole timeline, so we do it
    // only when needed.
    void CatchUp();
    // Keeps what a profile of this part says about the whole of it.
    void KeepDiagnosis(const v1::Profile& profile);

    std::shared_ptr<const BatchJob> job;
    PartNumber number;
    Timeline timeline;
    std::optional<Slice> pending;
    bool running = true;
    uint64_t reviews = 0;       // how many have begun
    uint64_t saved_review = 0;  // the number of the latest one that was saved
    Instant last_alive;
    Instant next_review;
    bool ended_reviewed = false;  // a review has begun since the job ended
    bool saved_end = false;       // that review has finished
    std::weak_ptr<Part> before;   // the previous part, until it has been saved
    // What the last diagnosis found.
    bool end_diagnosed = false;
    uint32_t cpus = 0;
    google::protobuf::RepeatedPtrField<v1::Finding> findings;
    // Cached until the timeline changes.
    mutable std::optional<v1::JobSummary> summary;
  };
  using PartRef = std::shared_ptr<Part>;

  // A part that is due for a diagnosis.
  struct Review {
    PartRef part;
    bool save;
  };

  // `slice` must begin where the last one ended.
  void Add(const Slice& slice);

  // Returns the parts that are due for a review. Call it once a second. With `stacks_are_short`, it
  // closes the largest part so that its stacks are freed.
  std::vector<Review> TakeDue(Instant now, bool stacks_are_short);
  // Every part that has changed since it was saved.
  std::vector<Review> TakeAll();

  // Returns the latest job with this id, preferring one that the viewer may see, or else null.
  PartRef Find(std::string_view typed, const Viewer& viewer) const;
  std::vector<PartRef> Visible(const Viewer& viewer) const;
  uint64_t lost() const { return lost_; }

  static const v1::JobSummary& SummaryOf(const Part& part);

 private:
  PartRef NewPart(const std::shared_ptr<const BatchJob>& job, Instant time);
  bool MakeRoom();
  static void SettleOwner(BatchJob& job, const Slice& slice, Part* part);

  std::map<const BatchJob*, PartRef> parts_;
  std::set<const BatchJob*> refused_;
  PartNumber last_number_ = 0;
  Instant last_relief_;
  uint64_t lost_ = 0;
};

}  // namespace spind
