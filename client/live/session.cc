#include "client/live/session.h"

#include "client/live/feed.h"
#include "client/live/layout.h"

namespace spinctl {
namespace {

constexpr size_t kLongestFilter = 200;

class Session {
 public:
  Session(const Terminal& terminal, const LiveOptions& options)
      : terminal_(terminal),
        options_(options),
        browser_({options.target.pid() == 0 && options.target.job().empty() ? Place::Kind::kNode
                                                                            : Place::Kind::kJob,
                  options.target}),
        feed_(options.route, options.interval_s) {}

  void Run() {
    AskForPlace();
    for (bool stale = true; running_ && Terminal::StopSignal() == 0;) {
      if (stale) terminal_.Draw(LayOut(browser_, chrome_, terminal_.size()));
      const int key = Terminal::ReadKey();
      if (key != kNoKey && key != kResized) OnKey(key);
      stale = TakeAnswers() || key != kNoKey;
    }
  }

 private:
  void AskForPlace() {
    const Place& place = browser_.level().place;
    spind::v1::GetProfileRequest request;
    *request.mutable_target() = place.target;
    request.set_since_s(options_.window_s);
    request.set_stacks(place.kind >= Place::Kind::kThread);
    feed_.Ask({request, place.host});
  }

  bool TakeAnswers() {
    std::optional<Feed::Answer> answer = feed_.Take();
    const bool answered = answer.has_value();
    if (answered && answer->ok()) {
      chrome_.trouble.clear();
      // While the view is paused, it keeps showing the same profile.
      if (!chrome_.paused || !browser_.level().profile) browser_.Show(**std::move(answer));
    } else if (answered) {
      const bool gone = absl::IsUnavailable(answer->status()) || absl::IsAborted(answer->status());
      chrome_.trouble = gone ? "The daemon has gone. These figures are old; reconnecting"
                             : spind::MessageOf(answer->status());
    }
    const std::optional<Feed::Answer> whole = feed_.TakeOnce();
    if (whole)
      chrome_.notice =
          whole->ok() ? options_.save(**whole) : "Not saved: " + spind::MessageOf(whole->status());
    return answered || whole;
  }

  void OnFilterKey(int key) {
    std::string filter = browser_.level().filter;
    if (key == kErase) {
      while (!filter.empty() && (filter.back() & 0xc0) == 0x80) filter.pop_back();
      if (!filter.empty()) filter.pop_back();
    }
    if (key >= ' ' && key < kUp && filter.size() < kLongestFilter) filter += static_cast<char>(key);
    chrome_.filtering = key != kEnter && key != kEscape;
    browser_.SetFilter(key == kEscape ? "" : filter);
  }

  void Save() {
    spind::v1::GetProfileRequest request;
    *request.mutable_target() = browser_.level().place.target;
    request.set_stacks(true);
    feed_.AskOnce({request, browser_.level().place.host});
    chrome_.notice = "Saving";
  }

  void GoBack() {
    if (!browser_.level().filter.empty()) return browser_.SetFilter("");
    if (browser_.Leave()) AskForPlace();
  }

  void OnKey(int key) {
    chrome_.notice.clear();
    if (std::exchange(chrome_.helping, false)) return;
    if (chrome_.filtering) return OnFilterKey(key);
    const int page = std::max(1, terminal_.size().rows / 3);
    switch (key) {
      case kUp:
      case 'k':
        return browser_.Move(-1);
      case kDown:
      case 'j':
        return browser_.Move(1);
      case kPageUp:
      case kPageDown:
        return browser_.Move(key == kPageUp ? -page : page);
      case kHome:
      case kEnd:
        return browser_.Move(key == kHome ? -INT32_MAX : INT32_MAX);
      case kEnter:
      case kRight:
        if (browser_.Enter()) AskForPlace();
        return;
      case kEscape:
      case kLeft:
      case kErase:
        return GoBack();
      case ' ':
        return browser_.Toggle();
      case 's':
        return browser_.NextOrder();
      case 'p':
        return feed_.Pause(chrome_.paused = !chrome_.paused);
      case 'w':
        return Save();
      default:
        chrome_.filtering = key == '/';
        chrome_.helping = key == '?' || key == 'h' || key == kHelp;
        running_ = key != 'q';
    }
  }

  const Terminal& terminal_;
  const LiveOptions& options_;
  Browser browser_;
  Chrome chrome_;
  Feed feed_;
  bool running_ = true;
};

}  // namespace

void RunLive(const Terminal& terminal, const LiveOptions& options) {
  Session(terminal, options).Run();
}

}  // namespace spinctl
