#include "client/live/terminal.h"

#define NCURSES_NOMACROS  // otherwise ncurses defines erase, move and clear as macros
#include <curses.h>
#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstring>

namespace spinctl {
namespace {

constexpr int kKeyWaitMs = 50;
volatile sig_atomic_t stop_signal = 0;

void NoteStop(int number) { stop_signal = number; }

// endwin is not safe in a signal handler, but the program is about to die anyway.
void RestoreAndDie(int number) {
  signal(number, SIG_DFL);
  endwin();  // NOLINT(bugprone-signal-handler)
  raise(number);
}

void CatchSignals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    if (signal(number, NoteStop) == SIG_IGN) signal(number, SIG_IGN);
  }
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) signal(number, RestoreAndDie);
}

bool LocaleDrawsUtf8() {
  if (!Screen::Of(STDOUT_FILENO).unicode) return false;
  // A login often brings a locale that the node has not got.
  if (setlocale(LC_CTYPE, "") == nullptr) setlocale(LC_CTYPE, "C.UTF-8");
  return std::strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Terminal>> Terminal::Open() {
  // A bundled ncurses would look only where it was built.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", 0);
  auto terminal = std::make_unique<Terminal>();
  terminal->unicode_ = LocaleDrawsUtf8();
  terminal->screen_ = newterm(nullptr, stdout, stdin);
  const char* moves = terminal->screen_ == nullptr ? nullptr : tigetstr("cup");
  if (moves == nullptr)
    return absl::FailedPreconditionError("this terminal cannot move its cursor");
  CatchSignals();
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  set_escdelay(kKeyWaitMs);
  wtimeout(stdscr, kKeyWaitMs);
  const char* no_colour = getenv("NO_COLOR");
  terminal->colours_ = has_colors() && (no_colour == nullptr || *no_colour == '\0');
  if (terminal->colours_) {
    start_color();
    use_default_colors();
    int16_t pair = 0;
    for (const int16_t colour : {COLOR_GREEN, COLOR_RED, COLOR_YELLOW, COLOR_BLUE})
      init_pair(++pair, colour, -1);
  }
  return terminal;
}

Terminal::~Terminal() {
  if (screen_ == nullptr) return;
  endwin();
  delscreen(screen_);
}

Screen Terminal::size() const { return {getmaxx(stdscr), getmaxy(stdscr), unicode_}; }

void Terminal::Draw(const std::vector<Line>& lines) const {
  const Screen screen = size();
  werase(stdscr);
  for (int row = 0; row < std::min<int64_t>(screen.rows, std::ssize(lines)); ++row) {
    const Line& line = lines[row];
    wmove(stdscr, row, 0);
    int room = screen.columns;
    for (const Span& span : line.spans) {
      const bool of_state = span.style <= Style::kBlocked;
      attr_t attributes = line.reversed && !of_state ? A_REVERSE : A_NORMAL;
      if (of_state && colours_) attributes |= COLOR_PAIR(static_cast<int>(span.style) + 1);
      if (span.style == Style::kStrong) attributes |= A_BOLD;
      if (span.style == Style::kFaint && !line.reversed) attributes |= A_DIM;
      const std::string text = Clip(span.text, room, screen);
      if ((room -= WidthOf(text)) < 0) break;
      wattrset(stdscr, static_cast<int>(attributes));
      waddstr(stdscr, text.c_str());
    }
  }
  wrefresh(stdscr);
}

int Terminal::ReadKey() {
  constexpr std::array<std::pair<int, Key>, 17> kKeys = {{{KEY_UP, kUp},
                                                          {KEY_DOWN, kDown},
                                                          {KEY_LEFT, kLeft},
                                                          {KEY_RIGHT, kRight},
                                                          {KEY_PPAGE, kPageUp},
                                                          {KEY_NPAGE, kPageDown},
                                                          {KEY_HOME, kHome},
                                                          {KEY_END, kEnd},
                                                          {KEY_ENTER, kEnter},
                                                          {'\n', kEnter},
                                                          {'\r', kEnter},
                                                          {KEY_BACKSPACE, kErase},
                                                          {0x7f, kErase},
                                                          {'\b', kErase},
                                                          {KEY_RESIZE, kResized},
                                                          {KEY_F(1), kHelp},
                                                          {ERR, kNoKey}}};
  const int key = wgetch(stdscr);
  if (pollfd input{STDIN_FILENO, 0, 0}; key == ERR && poll(&input, 1, 0) > 0) stop_signal = SIGHUP;
  for (const auto& [code, meaning] : kKeys) {
    if (code == key) return meaning;
  }
  return key < kUp ? key : kNoKey;
}

int Terminal::StopSignal() { return stop_signal; }

}  // namespace spinctl
