#include <common/outputs.hpp>
#include <model/page.hpp>

#include "options.hpp"
#include "ui/window.hpp"
#include "ui/workbench.hpp"

namespace inspector {
namespace {

/// What the command line names must open, or the program ends with the reason.
void open_first(session& open, const options& wanted) {
  open.request = {"",
                  wanted.target,
                  wanted.shape,
                  wanted.type,
                  wanted.schedule,
                  wanted.simulates,
                  wanted.checks || !wanted.follow.empty(),
                  wanted.follow,
                  false,
                  wanted.grid,
                  wanted.block,
                  wanted.weights};
  if (wanted.file.empty()) return;
  open.open(wanted.file);
  open.settle(false);
  if (!open.view()) refuse("{}", open.problem());
  if (!wanted.compare.empty()) {
    if (wanted.compare == standard_input && wanted.file == standard_input)
      refuse("standard input can be read only once");
    open.open_baseline(wanted.compare);
    open.settle(false);
    if (!open.view()->against) refuse("{}", open.problem());
    for (; !wanted.pass && open.changes().is_running() && !open.changes().first_change(); open.poll())
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    open.go_to(open.changes().first_change().value_or(open.wanted_step()));
    open.settle(false);
  }
  if (wanted.pass) {
    const auto& steps = open.view()->whole->steps();
    const auto number = pantile::detail::parse_integer(*wanted.pass)
                            .value_or(std::ranges::find(steps, *wanted.pass, &step::name) - steps.begin());
    if (number < 0 || number >= std::ssize(steps))
      refuse("there is no pass {}; {} has 0 to {}", *wanted.pass, wanted.file, steps.size() - 1);
    open.go_to(static_cast<int>(number));
    open.settle(false);
  }
  if (const int lines = open.view()->code->size(); wanted.line) {
    if (*wanted.line < 1 || *wanted.line > lines)
      refuse("there is no line {}; this pass has 1 to {}", *wanted.line, lines);
    open.select({*wanted.line - 1});
  }
}

double thread_milliseconds() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (static_cast<double>(time.tv_sec) * 1e3) + (static_cast<double>(time.tv_nsec) / 1e6);
}

/// The file that the preferences are kept in. A window goes on without one that it cannot read or write.
class preferences_file {
 public:
  /// An empty path keeps nothing.
  explicit preferences_file(std::filesystem::path path) : path_(std::move(path)) {
    attempt([&] { kept = saved_ = read_preferences(path_); });
  }

  preferences kept;

  void save_changes() {
    if (!path_.empty() && std::exchange(saved_, kept) != kept) attempt([&] { write_preferences(path_, kept); });
  }

 private:
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const pantile::error& problem) {
      fmt::print(stderr, "pantile-inspector: {}; preferences are not kept\n", problem.what());
      path_.clear();
    }
  }

  std::filesystem::path path_;
  preferences saved_;
};

class application {
 public:
  application(session& open, toolkit& kit, workbench& bench, preferences_file& settings, const options& wanted)
      : open_(open),
        kit_(kit),
        bench_(bench),
        settings_(settings),
        wanted_(wanted),
        frame_(wanted.size, wanted.scale, wanted.screenshot.empty()) {
    if (kit_.scale == 0) kit_.scale = std::clamp(frame_.monitor_scale() * settings.kept.zoom, 0.5F, 4.0F);
  }

  std::string screenshot() {
    open_.settle();
    // A pane starts its own work when it is first drawn.
    render({});
    for (; bench_.is_busy(); bench_.poll()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    for (int count = 0; count < window::frames_to_settle; ++count) render({});
    write_transcript();
    return frame_.as_png();
  }

  /// Draws only after input or news, and otherwise sleeps.
  void show() {
    using namespace std::chrono_literals;
    for (bool has_news = false; !frame_.is_closing() && !bench_.wants_to_quit();) {
      const bool expects_news = bench_.is_animating() || bench_.is_busy() || open_.is_busy() || open_.is_listing();
      frame_.wait(has_news || expects_news ? 15ms : session::watch_interval);
      for (const std::string& path : frame_.take_dropped()) bench_.open(path);
      // News waits for the frames under way, so that a stream of it cannot keep the window from settling.
      has_news = std::ranges::max({open_.poll(), bench_.poll(), has_news});
      if (!frame_.is_due() && (std::exchange(has_news, false) || bench_.is_animating())) frame_.invalidate();
      if (!frame_.is_due()) continue;
      render(kit_.is_focusing() ? "" : frame_.take_input());
      if (kit_.is_focusing()) frame_.invalidate();
      frame_.present(open_.view() ? open_.title() + " - pantile inspector" : "pantile inspector");
      if (frame_.is_due()) continue;
      if (!ImGui::IsMouseDown(0)) settings_.save_changes();
      write_transcript();
    }
    settings_.save_changes();
  }

 private:
  void render(const std::string& key) {
    if (kit_.prepare()) frame_.forget_fonts();
    frame_.begin_frame();
    const double start = thread_milliseconds();
    ImGui::NewFrame();
    bench_.draw(key);
    ImGui::Render();
    slowest_ = std::max(slowest_, thread_milliseconds() - start);
    ++frames_;
    frame_.end_frame();
  }

  void write_transcript() const {
    if (wanted_.transcript.empty()) return;
    nlohmann::json texts = nlohmann::json::array();
    for (const auto& [words, area] : *kit_.transcript)
      texts.push_back({words, area.left, area.top, area.right, area.bottom});
    const nlohmann::json state{{"frames", frames_},
                               {"slowest_frame_ms", slowest_},
                               {"busy", open_.is_busy() || open_.is_surveying() || bench_.is_busy()},
                               {"texts", std::move(texts)}};
    pantile::detail::write_file(wanted_.transcript,
                                state.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  session& open_;
  toolkit& kit_;
  workbench& bench_;
  preferences_file& settings_;
  const options& wanted_;
  window frame_;
  int frames_ = 0;
  double slowest_ = 0;  ///< Milliseconds of our own work, without the graphics driver's.
};

}  // namespace

void run(const options& wanted) {
  const apps::output_report written({{"the input", wanted.file}, {"--compare", wanted.compare}},
                                    {{"--svg", wanted.svg},
                                     {"--export", wanted.page},
                                     {"--screenshot", wanted.screenshot},
                                     {"--transcript", wanted.transcript}});
  session open;
  open_first(open, wanted);
  // What is saved looks the same for every user.
  const bool only_saves = !wanted.screenshot.empty() || !wanted.svg.empty() || !wanted.page.empty();
  preferences_file settings(only_saves ? "" : preferences_path());
  toolkit kit;
  kit.is_dark = wanted.theme.empty() ? settings.kept.is_dark : wanted.theme == "dark";
  kit.scale = wanted.scale;
  if (!wanted.transcript.empty()) kit.transcript.emplace();
  workbench bench(open, kit, settings.kept, wanted);
  std::optional<pantile::detail::pending_file> drawing;
  std::optional<pantile::detail::pending_file> page;
  if (!wanted.svg.empty()) drawing.emplace(wanted.svg, bench.svg());
  if (!wanted.page.empty())
    page.emplace(wanted.page,
                 page_writer(open.view()->whole, open.view()->against, open.title(), open.view()->number).html());
  if (!wanted.screenshot.empty())
    pantile::detail::write_file(wanted.screenshot, application(open, kit, bench, settings, wanted).screenshot());
  if (!only_saves) application(open, kit, bench, settings, wanted).show();
  if (drawing) drawing->commit();
  if (page) page->commit();
}

}  // namespace inspector
