#include "daemon/serve/outbox.h"

#include <google/protobuf/message_lite.h>
#include <spdlog/spdlog.h>

#include "absl/strings/match.h"

namespace spind {
namespace {

constexpr auto kReadWithin = std::chrono::seconds(5);
constexpr size_t kMaxUnread = 16;
constexpr size_t kMaxUnreadBytes = 32 << 20;
constexpr size_t kMaxReflections = 64;

}  // namespace

class Outbox::Interceptor : public grpc::experimental::Interceptor {
 public:
  Interceptor(Outbox& outbox, grpc::experimental::ServerRpcInfo& call)
      : outbox_(outbox),
        context_(call.server_context()),
        reflects_(call.type() == grpc::experimental::ServerRpcInfo::Type::BIDI_STREAMING &&
                  absl::StartsWith(call.method(), "/grpc.reflection.")) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using Point = grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Point::PRE_SEND_MESSAGE)) {
      // Skip a message that is already serialized: gRPC would not tell us when it has been sent.
      if (const void* message = batch->GetSendMessage())
        Begin(static_cast<const google::protobuf::MessageLite*>(message)->ByteSizeLong());
    } else if (batch->QueryInterceptionHookPoint(Point::POST_SEND_MESSAGE)) {
      const std::lock_guard lock(outbox_.mutex_);
      if (own_) outbox_.answers_.erase(*own_);
      own_.reset();
    } else if (reflects_ && batch->QueryInterceptionHookPoint(Point::POST_RECV_INITIAL_METADATA)) {
      BeginReflection();
    } else if (reflects_ && batch->QueryInterceptionHookPoint(Point::PRE_SEND_STATUS)) {
      const std::lock_guard lock(outbox_.mutex_);
      if (reflection_) outbox_.reflections_.erase(*reflection_);
      reflection_.reset();
    }
    batch->Proceed();
  }

 private:
  void Begin(size_t bytes) {
    const std::lock_guard lock(outbox_.mutex_);
    own_ = outbox_.answers_.insert(outbox_.answers_.begin(), {context_, bytes, Clock::now()});
  }

  // Past the limit we cancel the oldest stream. Tools ask their questions at once, so that stream
  // is the least needed.
  void BeginReflection() {
    const std::lock_guard lock(outbox_.mutex_);
    reflection_ = outbox_.reflections_.insert(outbox_.reflections_.begin(), {context_});
    size_t count = 0;
    for (Answer& stream : outbox_.reflections_) {
      if (++count > kMaxReflections && !std::exchange(stream.dropped, true))
        stream.context->TryCancel();
    }
  }

  Outbox& outbox_;
  grpc::ServerContextBase* context_;
  bool reflects_;
  std::optional<std::list<Answer>::iterator> reflection_;
  std::optional<std::list<Answer>::iterator> own_;
};

class Outbox::Factory : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit Factory(Outbox& outbox) : outbox_(outbox) {}

  Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* call) override {
    return new Interceptor(outbox_, *call);
  }

 private:
  Outbox& outbox_;
};

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> Outbox::Watcher() {
  return std::make_unique<Factory>(*this);
}

void Outbox::Sweep(Instant now) {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::pair<size_t, size_t>> unread;  // by user, or by host
  int dropped = 0;
  for (Answer& answer : answers_) {
    if (answer.dropped || now - answer.since < kReadWithin) continue;
    const std::string peer = answer.context->peer();
    const std::optional<int> fd = Connections::DescriptorOf(peer);
    auto& [count, bytes] = unread[fd ? std::to_string(connections_.UserOf(*fd).value_or(0))
                                     : peer.substr(0, peer.rfind(':'))];
    bytes += answer.bytes;
    ++count;
    if (count == 1 || (count <= kMaxUnread && bytes <= kMaxUnreadBytes)) continue;
    answer.dropped = true;
    ++dropped;
    // Cancelling does not end a write to a full socket, so we hang up. On the TLS port, a
    // timeout ends the write.
    if (fd) {
      connections_.HangUp(*fd);
    } else {
      answer.context->TryCancel();
    }
  }
  if (dropped > 0) spdlog::warn("ended {} calls whose callers do not read their answers", dropped);
}

}  // namespace spind
