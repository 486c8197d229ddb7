// An AIE array: its tiles with their memory use, and the FIFOs between them.
#pragma once

#include <common/palette.hpp>
#include <model/document.hpp>

#include "toolkit.hpp"

namespace inspector {

class array_pane {
 public:
  explicit array_pane(toolkit& kit) : kit_(kit) {}

  void draw(const array_picture& array) {
    if (tile_ >= std::ssize(array.tiles)) tile_ = none;
    if (fifo_ >= std::ssize(array.fifos)) fifo_ = none;
    const auto cores = std::ranges::count(array.tiles, true, &array_picture::tile::has_program);
    kit_.wrapped(
        fmt::format("{}: {} cores at work, {} FIFOs. Click a tile or a FIFO.", array.device, cores, array.fifos.size()),
        kit_.colours().faint);
    const ImVec2 room = ImGui::GetContentRegionAvail();
    pitch_ = {std::floor(std::min(room.x / static_cast<float>(array.columns), toolkit::letters(18))),
              std::floor(std::min(0.62F * room.y / static_cast<float>(array.rows), 4.5F * kit_.row_height()))};
    corner_ = ImGui::GetCursorScreenPos();
    rows_ = array.rows;
    const bool is_clicked =
        ImGui::InvisibleButton("array", {std::max(room.x, 1.0F), std::max(pitch_.y * static_cast<float>(rows_), 1.0F)});
    const bool is_hovered = ImGui::IsItemHovered();
    for (int place = 0; place < array.rows * array.columns; ++place)
      toolkit::tint(area_of(place % array.columns, place / array.columns), kit_.colours().faint, 16, 4 * kit_.scale);
    int hovered = none;
    for (int number = 0; number < std::ssize(array.tiles); ++number) {
      if (is_hovered && area_of(array.tiles[number]).holds(ImGui::GetMousePos().x, ImGui::GetMousePos().y))
        hovered = number;
    }
    if (is_clicked) std::tie(tile_, fifo_) = std::pair(hovered == tile_ ? none : hovered, none);

    for (int number = 0; number < std::ssize(array.tiles); ++number)
      draw_tile(array.tiles[number], number == tile_ || number == hovered);
    draw_fifos(array, hovered == none ? tile_ : hovered);
    if (hovered != none) kit_.tooltip({name_of(array.tiles[hovered]), memory_of(array.tiles[hovered])});
    toolkit::region("parts", [&] { draw_parts(array); });
  }

 private:
  /// Between tiles, as shares of their pitch.
  static constexpr float column_gap = 0.36F;
  static constexpr float row_gap = 0.22F;

  static std::int64_t used_by(const array_picture::tile& tile) {
    std::int64_t bytes = 0;
    for (const auto& each : tile.allocations) bytes += each.bytes;
    return bytes;
  }

  static std::string name_of(const array_picture::tile& tile) {
    return fmt::format("{} {},{}", tile.row == 0 ? "shim" : tile.row == 1 ? "mem" : "core", tile.column, tile.row);
  }
  static std::string memory_of(const array_picture::tile& tile) {
    return tile.capacity == 0 ? "no data memory" : fmt::format("{} of {} bytes", used_by(tile), tile.capacity);
  }
  static bool touches(const array_picture::fifo& fifo, int tile) {
    return fifo.producer == tile || std::ranges::count(fifo.consumers, tile) > 0;
  }

  /// The shim is at the bottom, as in AMD's drawings.
  [[nodiscard]] box area_of(int column, int row) const {
    const float left = corner_.x + (pitch_.x * static_cast<float>(column));
    const float top = corner_.y + (pitch_.y * static_cast<float>(rows_ - 1 - row));
    return {left, top + std::floor(row_gap * pitch_.y), left + std::floor((1 - column_gap) * pitch_.x), top + pitch_.y};
  }
  [[nodiscard]] box area_of(const array_picture::tile& tile) const { return area_of(tile.column, tile.row); }

  void draw_tile(const array_picture::tile& tile, bool is_chosen) {
    const theme& colours = kit_.colours();
    const box area = area_of(tile);
    const float inset = 4 * kit_.scale;
    toolkit::tint(area, tile.has_program ? colours.selected : colours.control, 255, inset);
    if (is_chosen) kit_.outline(area, colours.accent, inset);
    const std::string name = name_of(tile);
    kit_.put({area.left + inset, area.top + (inset / 2)},
             toolkit::width_of(name) + inset < area.right - area.left ? name : name.substr(name.find(' ') + 1),
             colours.text);
    if (tile.capacity == 0) return;
    const std::int64_t used = used_by(tile);
    const box bar{area.left + inset, area.bottom - (2.5F * inset), area.right - inset, area.bottom - inset};
    if (bar.top > area.top + (2 * ImGui::GetFontSize()))
      kit_.put({bar.left, area.top + (inset / 2) + ImGui::GetFontSize()},
               fmt::format("{:.0f}%", 100.0 * static_cast<double>(used) / static_cast<double>(tile.capacity)),
               used > tile.capacity ? colours.failure : colours.faint);
    kit_.fill(bar, colours.background);
    float left = bar.left;
    for (int number = 0; number < std::ssize(tile.allocations); ++number) {
      const float width = (bar.right - bar.left) * static_cast<float>(tile.allocations[number].bytes) /
                          static_cast<float>(std::max(used, tile.capacity));
      kit_.fill({left, bar.top, left + width, bar.bottom}, apps::colour_of(number));
      left += width;
    }
  }

  /// Each FIFO has a track of its own in the gap right of its producer's column. From there it enters a tile of that
  /// column from the side, and any other from above.
  void draw_fifos(const array_picture& array, int tile) {
    std::vector<int> tracks(array.columns);
    for (const auto& fifo : array.fifos) ++tracks[array.tiles[fifo.producer].column];
    std::vector<int> taken(array.columns);
    for (int number = 0; number < std::ssize(array.fifos); ++number) {
      const auto& fifo = array.fifos[number];
      const int column = array.tiles[fifo.producer].column;
      const float share = static_cast<float>(++taken[column]) / static_cast<float>(tracks[column] + 1);
      const bool is_chosen = fifo_ != none ? number == fifo_ : touches(fifo, tile);
      const ImU32 paint = packed(blended(apps::colour_of(number % 7), 0, kit_.is_dark ? 0 : 70),
                                 is_chosen || (fifo_ == none && tile == none) ? 255 : 40);
      const box from = area_of(array.tiles[fifo.producer]);
      const ImVec2 start{from.right, std::round(std::lerp(from.top, from.bottom, share))};
      const float track = std::round(from.right + (std::lerp(0.15F, 1.0F, share) * column_gap * pitch_.x));
      for (const int consumer : fifo.consumers) {
        const box to = area_of(array.tiles[consumer]);
        const bool is_aside = array.tiles[consumer].column != column;
        const float level = std::round(is_aside ? to.top - (std::lerp(0.4F, 0.9F, share) * row_gap * pitch_.y)
                                                : std::lerp(to.top, to.bottom, share));
        const ImVec2 end =
            is_aside ? ImVec2{std::round(std::lerp(to.left, to.right, share)), to.top} : ImVec2{to.right, level};
        draw_arrow({start, {track, start.y}, {track, level}, {end.x, level}, end}, is_aside, paint, is_chosen ? 2 : 1);
      }
    }
  }

  /// Along level and upright lines, ending downwards or leftwards.
  void draw_arrow(const std::vector<ImVec2>& points, bool ends_down, ImU32 paint, float weight) const {
    ImDrawList& list = *ImGui::GetWindowDrawList();
    const float width = std::round(weight * kit_.scale);
    for (std::size_t number = 1; number < points.size(); ++number) {
      const auto [left, right] = std::minmax(points[number - 1].x, points[number].x);
      const auto [top, bottom] = std::minmax(points[number - 1].y, points[number].y);
      list.AddRectFilled({left, top}, {right + width, bottom + width}, paint);
    }
    const ImVec2 tip{points.back().x + (width / 2), points.back().y + (width / 2)};
    const float head = 3 * kit_.scale;
    if (ends_down)
      list.AddTriangleFilled(tip, {tip.x - head, tip.y - (1.6F * head)}, {tip.x + head, tip.y - (1.6F * head)}, paint);
    if (!ends_down)
      list.AddTriangleFilled(tip, {tip.x + (1.6F * head), tip.y - head}, {tip.x + (1.6F * head), tip.y + head}, paint);
  }

  void put_swatch(ImVec2& corner, colour paint) {
    kit_.fill({corner.x, corner.y + (3 * kit_.scale), corner.x + toolkit::letter(),
               corner.y + ImGui::GetFontSize() - (3 * kit_.scale)},
              paint);
    corner.x += toolkit::letters(2);
  }

  void draw_parts(const array_picture& array) {
    if (tile_ != none) {
      const auto& tile = array.tiles[tile_];
      kit_.text(fmt::format("{}: {}", name_of(tile), memory_of(tile)), kit_.colours().accent);
      kit_.rows(tile.allocations.size(), [&](int number) {
        ImVec2 corner;
        kit_.row(-1 - number, false, corner);
        put_swatch(corner, apps::colour_of(number));
        kit_.put(corner,
                 fmt::format("{:<24}{:>8} bytes", toolkit::shortened(tile.allocations[number].name, 24),
                             tile.allocations[number].bytes),
                 kit_.colours().text);
      });
    }
    kit_.text("FIFOs", kit_.colours().accent);
    std::vector<int> listed;
    for (int number = 0; number < std::ssize(array.fifos); ++number) {
      if (tile_ == none || touches(array.fifos[number], tile_)) listed.push_back(number);
    }
    kit_.rows(listed.size(), [&](int position) {
      const int number = listed[position];
      const auto& fifo = array.fifos[number];
      ImVec2 corner;
      if (kit_.row(number, number == fifo_, corner)) fifo_ = number == fifo_ ? none : number;
      put_swatch(corner, apps::colour_of(number % 7));
      const std::string ends = fifo.consumers.size() == 1 ? name_of(array.tiles[fifo.consumers[0]])
                                                          : fmt::format("{} tiles", fifo.consumers.size());
      kit_.put(corner,
               fmt::format("{:<12} {:<8} → {:<8}  {} × {}", fifo.name, name_of(array.tiles[fifo.producer]), ends,
                           fifo.depth, fifo.object),
               kit_.colours().text);
    });
  }

  toolkit& kit_;
  ImVec2 corner_;
  ImVec2 pitch_;
  int rows_ = 0;
  int tile_ = none;
  int fifo_ = none;
};

}  // namespace inspector
