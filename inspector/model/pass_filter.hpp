// Which passes are listed: those whose name holds some words, and those whose IR does.
#pragma once

#include "background.hpp"
#include "document.hpp"

namespace inspector {

class pass_filter {
 public:
  std::string name;  ///< Part of a pass's name or of its function's, in either case.

  /// Counts the matches in every pass, in the background. Empty `words` end the search.
  void search(const shared_document& whole, const std::string& words) {
    if (words == words_ && (words.empty() || whole == whole_.lock())) return;
    words_ = words;
    whole_ = whole;
    counts_.clear();
    counting_.start([whole, words](const std::stop_token& stop) {
      std::vector<int> counts;
      for (int number = 0; !words.empty() && number < whole->size() && !stop.stop_requested(); ++number)
        counts.push_back(lines_with(whole->text_after(number).value_or(""), words));
      return counts;
    });
  }

  [[nodiscard]] bool is_busy() const { return counting_.is_busy(); }

  /// Returns whether the counts have come.
  bool poll() {
    auto found = counting_.take();
    if (found) counts_ = std::move(*found);
    return found.has_value();
  }

  /// The lines of a step that match. Nothing with no search, or until it is done.
  [[nodiscard]] std::optional<int> matches_in(int number) const {
    return number < std::ssize(counts_) ? std::optional(counts_[number]) : std::nullopt;
  }

  [[nodiscard]] bool admits(const step& each, int number) const {
    const auto holds_name = [&](std::string_view text) {
      const auto lower = [](char letter) { return is_letter(letter) ? letter | 0x20 : int{letter}; };
      return !std::ranges::search(text, name, {}, lower, lower).empty();
    };
    return matches_in(number) != 0 && (name.empty() || holds_name(each.name) || holds_name(each.symbol));
  }

 private:
  static int lines_with(std::string_view text, std::string_view words) {
    int count = 0;
    for (std::size_t at = 0; at < text.size() && (at = find_words(text, words, at)) < text.size(); ++count)
      at = std::min(text.find('\n', at), text.size()) + 1;
    return count;
  }

  std::string words_;
  std::weak_ptr<const document> whole_;
  std::vector<int> counts_;
  background<std::vector<int>> counting_;
};

}  // namespace inspector
