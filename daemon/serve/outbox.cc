#include "daemon/serve/outbox.h"

#include <google/protobuf/message_lite.h>
#include <spdlog/spdlog.h>

namespace spind {
namespace {

constexpr auto kReadWithin = std::chrono::seconds(5);
constexpr size_t kMaxUnread = 64;
constexpr size_t kMaxUnreadBytes = 64 << 20;

}  // namespace

class Outbox::Interceptor : public grpc::experimental::Interceptor {
 public:
  Interceptor(Outbox& outbox, grpc::ServerContextBase* context)
      : outbox_(outbox), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using Point = grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Point::PRE_SEND_MESSAGE)) {
      // For a message that has been serialized by now, gRPC would not call again.
      if (const void* message = batch->GetSendMessage())
        Begin(static_cast<const google::protobuf::MessageLite*>(message)->ByteSizeLong());
    } else if (batch->QueryInterceptionHookPoint(Point::POST_SEND_MESSAGE)) {
      const std::lock_guard lock(outbox_.mutex_);
      if (own_) outbox_.answers_.erase(*own_);
      own_.reset();
    }
    batch->Proceed();
  }

 private:
  void Begin(size_t bytes) {
    const std::lock_guard lock(outbox_.mutex_);
    own_ = outbox_.answers_.insert(outbox_.answers_.begin(), {context_, bytes, Clock::now()});
  }

  Outbox& outbox_;
  grpc::ServerContextBase* context_;
  std::optional<std::list<Answer>::iterator> own_;
};

class Outbox::Factory : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit Factory(Outbox& outbox) : outbox_(outbox) {}

  Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* call) override {
    return new Interceptor(outbox_, call->server_context());
  }

 private:
  Outbox& outbox_;
};

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> Outbox::Watcher() {
  return std::make_unique<Factory>(*this);
}

void Outbox::Sweep(Instant now) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  size_t bytes = 0;
  int dropped = 0;
  for (Answer& answer : answers_) {
    if (answer.dropped || now - answer.since < kReadWithin) continue;
    bytes += answer.bytes;
    if (++count == 1 || (count <= kMaxUnread && bytes <= kMaxUnreadBytes)) continue;
    answer.dropped = true;
    ++dropped;
    // A write to a full socket is not cancelled. On the TLS port, the pings that fail end it.
    if (const auto fd = Listener::DescriptorOf(answer.context->peer())) {
      listener_.HangUp(*fd);
    } else {
      answer.context->TryCancel();
    }
  }
  if (dropped > 0) spdlog::warn("ended {} calls whose callers do not read their answers", dropped);
}

}  // namespace spind
