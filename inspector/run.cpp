#include <common/outputs.hpp>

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
                  wanted.block};
  if (wanted.file.empty()) return;
  open.open(wanted.file);
  open.settle(false);
  if (!open.view()) refuse("{}", open.problem());
  if (const int steps = open.view()->whole->size(); wanted.pass) {
    if (*wanted.pass < 0 || *wanted.pass >= steps)
      refuse("there is no pass {}; {} has 0 to {}", *wanted.pass, wanted.file, steps - 1);
    open.go_to(*wanted.pass);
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

class application {
 public:
  application(session& open, toolkit& kit, workbench& bench, const options& wanted)
      : open_(open), kit_(kit), bench_(bench), wanted_(wanted), frame_(wanted.size, wanted.scale) {
    if (kit_.scale == 0) kit_.scale = frame_.monitor_scale();
  }

  std::string screenshot() {
    open_.settle();
    for (int count = 0; count < window::frames_to_settle; ++count) render({});
    write_transcript();
    return frame_.as_png();
  }

  /// Draws only after input or news, and otherwise sleeps.
  void show() {
    using namespace std::chrono_literals;
    for (bool has_news = false; !frame_.is_closing() && !bench_.wants_to_quit();) {
      frame_.wait(has_news || bench_.is_animating() || open_.is_busy() || open_.is_listing() ? 15ms
                                                                                             : session::watch_interval);
      for (const std::string& path : frame_.take_dropped()) bench_.open(path);
      // News waits for the frames under way, so that a stream of it cannot keep the window from settling.
      has_news = open_.poll() || has_news;
      if (!frame_.is_due() && (std::exchange(has_news, false) || bench_.is_animating())) frame_.invalidate();
      if (!frame_.is_due()) continue;
      render(frame_.take_key());
      frame_.present(open_.view() ? open_.title() + " - pantile inspector" : "pantile inspector");
      if (!frame_.is_due()) write_transcript();
    }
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
                               {"busy", open_.is_busy() || open_.is_surveying()},
                               {"texts", std::move(texts)}};
    pantile::detail::write_file(wanted_.transcript,
                                state.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  session& open_;
  toolkit& kit_;
  workbench& bench_;
  const options& wanted_;
  window frame_;
  int frames_ = 0;
  double slowest_ = 0;  ///< Milliseconds of our own work, without the graphics driver's.
};

}  // namespace

void run(const options& wanted) {
  const apps::output_report written(
      {{"the input", wanted.file}},
      {{"--svg", wanted.svg}, {"--screenshot", wanted.screenshot}, {"--transcript", wanted.transcript}});
  session open;
  open_first(open, wanted);
  toolkit kit;
  kit.is_dark = wanted.theme == "dark";
  kit.scale = wanted.scale;
  if (!wanted.transcript.empty()) kit.transcript.emplace();
  workbench bench(open, kit, wanted);
  std::optional<pantile::detail::pending_file> drawing;
  if (!wanted.svg.empty()) drawing.emplace(wanted.svg, bench.svg());
  if (!wanted.screenshot.empty()) {
    pantile::detail::write_file(wanted.screenshot, application(open, kit, bench, wanted).screenshot());
  } else if (!drawing) {
    application(open, kit, bench, wanted).show();
  }
  if (drawing) drawing->commit();
}

}  // namespace inspector
