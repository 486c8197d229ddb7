// The screen that opens something: a file, by its path or from a list, or a stock kernel.
#pragma once

#include <model/preferences.hpp>
#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

class start_screen {
 public:
  start_screen(session& open, toolkit& kit, const preferences& kept) : open_(open), kit_(kit), kept_(kept) {}

  /// Puts the cursor in the path's field, and reads the folder again.
  void enter() {
    wants_path_ = true;
    opens_baseline_ = false;
    listed_for_.reset();
  }

  /// Returns whether the user chose something.
  bool draw() {
    has_chosen_ = false;
    const float width = std::floor(ImGui::GetContentRegionAvail().x * 0.44F);
    ImGui::BeginChild("files", {width, 0});
    draw_files();
    ImGui::EndChild();
    ImGui::SameLine(0, toolkit::letters(3));
    toolkit::region("kernels", [&] { draw_kernels(); });
    return has_chosen_;
  }

 private:
  struct entry {
    bool is_file = false;
    std::string name;
    auto operator<=>(const entry&) const = default;
  };

  void choose(const std::string& path) {
    opens_baseline_&& open_.view() ? open_.open_baseline(path) : open_.open(path);
    has_chosen_ = true;
  }

  /// What is typed up to its last slash.
  [[nodiscard]] std::string typed_folder() const { return path_.substr(0, path_.rfind('/') + 1); }

  /// Lists the typed folder's entries that start as the rest of what is typed does.
  void list() {
    constexpr std::size_t most = 10000;
    if (std::exchange(listed_for_, path_) == path_) return;
    const std::string start = path_.substr(typed_folder().size());
    const std::string folder = typed_folder().empty() ? "." : with_home(typed_folder());
    entries_.clear();
    if (start.empty()) entries_.push_back({false, ".."});
    std::error_code problem;
    for (std::filesystem::directory_iterator each(folder, problem);
         !problem && each != decltype(each)() && entries_.size() < most; each.increment(problem)) {
      const std::string name = each->path().filename();
      std::error_code unknown;
      if (name.starts_with(start) && (!name.starts_with('.') || !start.empty()))
        entries_.push_back({!each->is_directory(unknown), name});
    }
    std::ranges::sort(entries_);
    problem_ = problem ? fmt::format("{}: {}", folder, problem.message()) : "";
    is_tree_ = !typed_folder().empty() && start.empty() && is_dump_tree(folder);
  }

  void go_into(const std::string& folder) {
    path_ = (std::filesystem::absolute(with_home(folder)) / "").lexically_normal();
  }

  void draw_files() {
    const theme& colours = kit_.colours();
    kit_.text("Open a file", colours.accent);
    kit_.wrapped(
        "A pantile trace, a .mlir file, or the IR that MLIR or LLVM printed after each pass. Drop it on this window, "
        "type its path, or pick it below.",
        colours.faint);
    if (open_.view() && kit_.button("As the baseline to compare with", opens_baseline_))
      opens_baseline_ = !opens_baseline_;
    if (std::exchange(wants_path_, false)) kit_.focus_next();
    if (kit_.field("path, then Enter", path_) && !path_.empty()) {
      std::error_code unknown;
      const bool is_folder =
          std::filesystem::is_directory(with_home(path_), unknown) && !is_dump_tree(with_home(path_));
      is_folder ? go_into(path_) : choose(path_ == standard_input ? "./-" : path_);
    }
    list();
    if (is_tree_ && kit_.button("Open the dumps in this folder")) choose(typed_folder());
    if (!problem_.empty()) kit_.wrapped(problem_, colours.failure);
    const float recent_height =
        kept_.recent.empty() ? 0 : static_cast<float>(kept_.recent.size() + 2) * kit_.row_height();
    toolkit::region("entries", [&] { draw_entries(); }, 0, -recent_height);
    if (kept_.recent.empty()) return;
    kit_.text("Recent", colours.accent);
    const auto room = static_cast<std::size_t>(std::max(ImGui::GetContentRegionAvail().x / toolkit::letter(), 8.0F));
    kit_.rows(kept_.recent.size(), [&](int number) {
      const std::string& path = kept_.recent[number];
      ImVec2 corner;
      if (kit_.row(number, false, corner)) choose(path);
      kit_.put(corner, path.size() <= room ? path : "…" + path.substr(path.size() - room + 1), colours.text);
    });
  }

  void draw_entries() {
    kit_.rows(entries_.size(), [&](int number) {
      const auto& [is_file, name] = entries_[number];
      ImVec2 corner;
      if (kit_.row(number, false, corner)) {
        const std::string path = (typed_folder().empty() ? "./" : typed_folder()) + name;
        is_file ? choose(path) : go_into(path);
      }
      kit_.put(corner, is_file ? name : name + "/", is_file ? kit_.colours().text : kit_.colours().value);
    });
  }

  void draw_kernels() {
    const theme& colours = kit_.colours();
    const catalogue& offers = open_.offers();
    kit_.text("Or compile a stock kernel", colours.accent);
    if (offers.targets.empty()) kit_.wrapped(open_.catalogue_problem(), colours.failure);
    ImGui::AlignTextToFramePadding();
    kit_.faint("for");
    for (const catalogue::entry& each : offers.targets) {
      if (kit_.button_beside(each.name, each.name == open_.request.target)) open_.request.target = each.name;
      if (ImGui::IsItemHovered()) kit_.tooltip({each.description});
    }
    kit_.rows(offers.kernels.size(), [&](int number) {
      ImVec2 corner;
      if (kit_.row(number, false, corner)) {
        open_.request = {.kernel = offers.kernels[number].name, .target = open_.request.target};
        open_.compile();
        has_chosen_ = true;
      }
      kit_.put(corner, offers.kernels[number].name, colours.op);
      kit_.put({corner.x + toolkit::letters(19), corner.y}, offers.kernels[number].description, colours.faint);
    });
  }

  session& open_;
  toolkit& kit_;
  const preferences& kept_;
  std::string path_;
  std::optional<std::string> listed_for_;
  std::vector<entry> entries_;
  std::string problem_;
  bool is_tree_ = false;
  bool wants_path_ = false;
  bool opens_baseline_ = false;
  bool has_chosen_ = false;
};

}  // namespace inspector
