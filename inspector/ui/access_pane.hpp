// The selected load or store: its bank conflicts or its coalescing, drawn over the lanes.
#pragma once

#include <model/access_sheet.hpp>
#include <model/session.hpp>

#include "sheet_view.hpp"

namespace inspector {

class access_pane {
 public:
  access_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  sheet_view cells;

  void draw() {
    const theme& colours = kit_.colours();
    follow_selection();
    if (!shown_) {
      kit_.wrapped(problem_, colours.faint);
      return;
    }
    const memory_access& access = shown_->access();
    kit_.wrapped(shown_->verdict(), shown_->cost() > shown_->least_cost() ? colours.failure : colours.type);
    kit_.wrapped(fmt::format("{} lanes move {} bytes each in {} memory.",
                             std::ranges::count_if(access.addresses, [](const auto& each) { return each.has_value(); }),
                             access.bytes, access.is_shared ? "shared" : "global"),
                 colours.text);
    kit_.wrapped(fmt::format("Estimated for {}: {}. Cells give the lane, and orange ones are {}.", access.rules.name,
                             access.basis, access.is_shared ? "in conflict" : "moved but not used"),
                 colours.faint);
    cells.draw(kit_, {&*shown_}, [&](const sheet_view::pointer& mouse) {
      if (mouse.hovered) kit_.tooltip(shown_->describe(mouse.hovered->row, mouse.hovered->column));
      return mouse.hovered;
    });
  }

 private:
  void follow_selection() {
    const shared_step& view = open_.view();
    const int line = open_.selected().line;
    if (view_.lock() == view && line_ == line) return;
    view_ = view;
    line_ = line;
    shown_.reset();
    cells.fit();
    problem_ =
        "The selected line is no load or store whose lanes are known. Lines marked ↕ are, from the pass that "
        "distributes work to lanes, and a goes to the next.";
    try {
      if (line != none && is_access(*view, line)) shown_.emplace(access_finder(*view, line).find());
    } catch (const pantile::error& refusal) {
      problem_ = refusal.what();
    }
  }

  session& open_;
  toolkit& kit_;
  std::weak_ptr<const step_view> view_;
  int line_ = none;
  std::optional<access_sheet> shown_;
  std::string problem_;
};

}  // namespace inspector
