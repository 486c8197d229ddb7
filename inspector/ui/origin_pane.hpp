// Where the selection comes from: its definition and uses, the pass that made it, and the source that asked for it.
#pragma once

#include <model/reader.hpp>
#include <model/source_text.hpp>

#include "toolkit.hpp"

namespace inspector {

class origin_pane {
 public:
  origin_pane(session& open, reader& place, toolkit& kit) : open_(open), place_(place), kit_(kit) {}

  /// The step that made the selected op, or failing that the first with an op of its name.
  [[nodiscard]] std::optional<int> birth() const {
    const int line = open_.selected().line;
    if (line == none) return std::nullopt;
    const auto own = open_.overview().birth_of(open_.view()->number, line);
    return own ? own : open_.overview().first_step_with(open_.view()->code->op(line));
  }

  /// Returns whether the source file has changed since it was last asked.
  bool poll() {
    const file_stamp stamp = stamp_of(on_disk_);
    return std::exchange(last_seen_, stamp) != stamp && stamp != stamp_;
  }

  void draw() {
    const shared_step view = open_.view();
    const int line = open_.selected().line;
    if (line == none) {
      kit_.faint("Click a line or a value to see where it comes from.");
      return;
    }
    draw_history(*view, line);
    if (place_.definition() != none) draw_uses(*view->code, place_.definition());
    draw_source(*view, view->sources.at(open_.selected().value != none && place_.definition() != none
                                            ? view->code->at(place_.definition()).line
                                            : line));
  }

 private:
  void link(const step_view& view, const char* lead, int step) {
    const std::string name = toolkit::shortened(fmt::format("{} {}", step, view.whole->steps()[step].name), 36);
    toolkit::beside(toolkit::width_of(lead) + toolkit::button_width(name), toolkit::letter());
    kit_.caption(lead);
    ImGui::PushID(lead);
    if (kit_.button(name)) open_.go_to(step);
    ImGui::PopID();
  }

  void draw_history(const step_view& view, int line) {
    const std::string_view op = view.code->op(line);
    ImGui::AlignTextToFramePadding();
    kit_.text(op.empty() ? fmt::format("line {}", line + 1) : toolkit::shortened(op, 48), kit_.colours().op);
    if (op.empty()) return;
    const auto own = open_.overview().birth_of(view.number, line);
    const auto first = open_.overview().first_step_with(op);
    if (first) link(view, "first appears in", *first);
    if (own && own != first) link(view, "this one in", *own);
    if (const int origin = view.origin_of(line); origin != none) {
      const std::string lead = fmt::format("from {} in", toolkit::shortened(view.last_mlir->code->op(origin), 32));
      link(view, lead.c_str(), view.last_mlir->number);
    }
  }

  void draw_uses(const listing& code, int definition) {
    constexpr std::size_t most = 10;
    const std::vector<int> uses = code.uses_of(definition);
    ImGui::AlignTextToFramePadding();
    kit_.text(toolkit::shortened(code.name(code.at(definition)), 32), kit_.colours().value);
    ImGui::SameLine(0, toolkit::letter());
    kit_.caption("defined on");
    if (kit_.button(fmt::format("line {}", code.at(definition).line + 1))) place_.select_mention(definition);
    ImGui::SameLine(0, toolkit::letter());
    kit_.faint(uses.empty() ? "never used" : fmt::format("{} use{}:", uses.size(), uses.size() == 1 ? "" : "s"));
    for (const int use : std::span(uses).first(std::min(uses.size(), most))) {
      ImGui::PushID(use);
      if (kit_.button_beside(std::to_string(code.at(use).line + 1), use == open_.selected().value))
        place_.select_mention(use);
      ImGui::PopID();
    }
  }

  /// Reads it again when it changes.
  void load(const step_view& view, std::string_view path) {
    std::error_code unknown;
    const std::filesystem::path found = std::filesystem::exists(path, unknown) ? path : open_.folder() / path;
    if (census_view_.lock().get() != &view || path != path_) census_ = view.sources.census(path);
    census_view_ = open_.view();
    const file_stamp stamp = stamp_of(found);
    if (path == path_ && stamp == stamp_ && whole_.lock() == view.whole) return;
    std::tie(path_, stamp_, whole_, followed_) = std::tuple(path, stamp, view.whole, none);
    on_disk_ = found;
    source_text read = source_text::of(*view.whole, path, found, open_.written());
    caveat_ = read.caveat;
    source_.reset();
    if (!read.text) return;
    std::erase(*read.text, '\r');
    source_.emplace(std::move(*read.text), path.ends_with(".mlir") ? syntax::mlir : syntax::plain);
  }

  void draw_source(const step_view& view, const source_place& place) {
    if (!place) {
      kit_.faint("Its source line is not known.");
      return;
    }
    load(view, place.file);
    kit_.wrapped(fmt::format("{}:{}{}{}", place.file.substr(place.file.rfind('/') + 1), place.line,
                             caveat_.empty() ? "" : ", ", caveat_),
                 source_ && !caveat_.empty() ? kit_.colours().failure : kit_.colours().faint);
    if (ImGui::IsItemHovered()) kit_.tooltip({path_});
    if (!source_) return;
    toolkit::region("source", [&] {
      const float top = static_cast<float>(place.line - 1) * kit_.row_height();
      if (std::exchange(followed_, place.line) != place.line && !open_.selected().is_by_source) frames_to_follow_ = 2;
      if (frames_to_follow_ > 0)
        ImGui::SetScrollY(
            std::max(top - (std::floor(ImGui::GetWindowHeight() / kit_.row_height() / 2) * kit_.row_height()), 0.0F));
      frames_to_follow_ = std::max(frames_to_follow_ - 1, 0);
      kit_.rows(source_->size(), [&](int number) {
        ImVec2 corner;
        if (kit_.row(number, number + 1 == place.line, corner)) place_.pick_source({path_, number + 1});
        const auto ops = census_.find(number + 1);
        kit_.put(corner, fmt::format("{:>4}", number + 1), blended(kit_.colours().faint, kit_.colours().pane, 60));
        if (ops != census_.end())
          kit_.put({corner.x + toolkit::letters(4), corner.y},
                   fmt::format("{:>5} op{}", ops->second, ops->second == 1 ? "" : "s"), kit_.colours().accent);
        kit_.put_code({corner.x + toolkit::letters(14), corner.y}, source_->line(number), source_->rules());
      });
    });
  }

  session& open_;
  reader& place_;
  toolkit& kit_;
  std::string path_;
  std::string on_disk_;
  file_stamp stamp_;
  file_stamp last_seen_;
  std::weak_ptr<const document> whole_;
  std::string_view caveat_;
  std::optional<listing> source_;
  std::weak_ptr<const step_view> census_view_;
  std::map<int, int> census_;
  int followed_ = none;
  int frames_to_follow_ = 0;
};

}  // namespace inspector
