// Pairs the lines of two listings, without regard to what their values are called.
//
// Each line has keys of falling strictness. Lines whose key is unique on both sides anchor the alignment, as in a
// patience diff, until the gaps between anchors are small. Those get the best alignment there is. A line that names no
// value, such as `gpu.barrier` or `}`, looks like every other of its kind, so it counts for less than a line that does.
#pragma once

#include "listing.hpp"

namespace inspector {

struct line_keys {
  enum level : std::uint8_t {
    history,   ///< The line with all that it was computed from.
    operands,  ///< The line with the text of its operands' definitions.
    text,      ///< The line without its names and location, and with its aliases spelled out.
    op,
    levels
  };
  std::array<std::uint64_t, levels> at{};
  bool names_values = false;
};

class key_maker {
 public:
  explicit key_maker(const listing& code) : code_(code), keys_(code.size()) {
    for (int number = 0; number < code.size(); ++number) add_line(number);
  }
  std::vector<line_keys> take() { return std::move(keys_); }

 private:
  /// A polynomial over tokens, so that an alias adds just what its definition would have.
  struct digest {
    std::uint64_t sum = 0;
    std::uint64_t weight = 1;
    void add(const digest& more) { *this = {(sum * more.weight) + more.sum, weight * more.weight}; }
    void add(std::uint64_t item) { add({item, 0x9e3779b97f4a7c15}); }
  };

  static std::uint64_t hash(std::string_view text) {
    std::uint64_t result = 0xcbf29ce484222325;
    for (const char each : text) result = (result ^ static_cast<unsigned char>(each)) * 0x100000001b3;
    return mixed(result);
  }
  static std::uint64_t mixed(std::uint64_t key) { return (key ^ (key >> 29U)) * 0xbf58476d1ce4e5b9; }

  [[nodiscard]] digest digest_of(std::string_view line) const {
    digest result;
    tokenizer words(line, code_.rules());
    for (token each; words.next(each) && each.kind != token_kind::comment;) {
      const bool may_be_alias = each.kind == token_kind::attribute || each.kind == token_kind::type;
      if (const auto alias = may_be_alias ? aliases_.find(each.text) : aliases_.end(); alias != aliases_.end()) {
        result.add(alias->second);
      } else if (may_be_alias && code_.rules() == syntax::llvm && each.text.size() > 1 && is_digit(each.text[1])) {
        // LLVM numbers metadata and attribute groups afresh for each dump.
        result.add(hash(each.text.substr(0, 1)));
      } else {
        result.add(hash(each.kind != token_kind::value
                            ? each.text
                            : each.text.substr(std::min(each.text.find('#'), each.text.size()))));
      }
    }
    return result;
  }

  void add_line(int number) {
    std::string_view line = code_.line(number);
    const std::span<const mention> mentions = code_.mentions_on(number);
    const bool is_alias = pantile::detail::is_alias_line(line);
    const std::string_view name = line.substr(0, line.find(' '));
    if (is_alias) line = between(line, " = ", "\n");
    // An LLVM label is a name with no sigil.
    if (!mentions.empty() && mentions.front().column == 0) line.remove_prefix(mentions.front().length);
    if (line.ends_with(')')) line = line.substr(0, line.rfind(" loc("));
    const digest own = digest_of(line);
    if (is_alias) aliases_[name] = own;
    auto& keys = keys_[number].at;
    keys.fill(mixed(own.sum));
    keys_[number].names_values = !mentions.empty();
    if (const std::string_view op = code_.op(number); !op.empty()) keys[line_keys::op] = hash(op);
    for (const mention& each : mentions) {
      if (each.definition == none || code_.at(each.definition).line >= number) continue;
      const int origin = code_.at(each.definition).line;
      const int position = code_.at(each.definition).ordinal;
      keys[line_keys::history] =
          mixed((keys[line_keys::history] * 3) + keys_[origin].at[line_keys::history] + position);
      keys[line_keys::operands] = mixed((keys[line_keys::operands] * 3) + keys_[origin].at[line_keys::text] + position);
    }
  }

  const listing& code_;
  std::vector<line_keys> keys_;
  std::unordered_map<std::string_view, digest> aliases_;
};

using line_pair = std::array<int, 2>;

class aligner {
 public:
  aligner(const listing& before, const listing& after) : keys_{key_maker(before).take(), key_maker(after).take()} {
    align({0, 0}, {before.size(), after.size()}, 0);
    std::ranges::sort(pairs_);
  }

  /// In order on both sides.
  [[nodiscard]] const std::vector<line_pair>& pairs() const { return pairs_; }
  [[nodiscard]] bool agree(line_pair lines, int level) const {
    return key(0, lines[0], level) == key(1, lines[1], level);
  }

  /// Pairs the first of the given lines that has some key with the first on the other side, and so on.
  [[nodiscard]] std::vector<line_pair> pair_up(const std::array<std::vector<int>, 2>& lines, int level,
                                               bool unique_only) const {
    std::array<std::vector<std::pair<std::uint64_t, int>>, 2> sorted;
    for (const int side : {0, 1}) {
      sorted[side].reserve(lines[side].size());
      for (const int line : lines[side]) sorted[side].emplace_back(key(side, line, level), line);
      std::ranges::sort(sorted[side]);
    }
    std::vector<line_pair> found;
    for (auto left = sorted[0].begin(), right = sorted[1].begin(); left != sorted[0].end();) {
      const std::uint64_t wanted = left->first;
      const auto is_past = [&](const auto& each) { return each.first > wanted; };
      right = std::find_if(right, sorted[1].end(), [&](const auto& each) { return each.first >= wanted; });
      const auto left_end = std::find_if(left, sorted[0].end(), is_past);
      const auto right_end = std::find_if(right, sorted[1].end(), is_past);
      const bool qualifies = !unique_only || (left_end - left == 1 && right_end - right == 1);
      for (; qualifies && left != left_end && right != right_end; ++left, ++right)
        found.push_back({left->second, right->second});
      left = left_end;
      right = right_end;
    }
    std::ranges::sort(found);
    return found;
  }

 private:
  [[nodiscard]] std::uint64_t key(int side, int line, int level) const { return keys_[side][line].at[level]; }

  /// The longest chain of pairs that rises on the second side too.
  static std::vector<line_pair> in_order(const std::vector<line_pair>& pairs) {
    std::vector<int> tails;
    std::vector<int> previous(pairs.size(), none);
    for (int number = 0; number < std::ssize(pairs); ++number) {
      const auto place =
          std::ranges::lower_bound(tails, pairs[number][1], {}, [&](int tail) { return pairs[tail][1]; });
      if (place != tails.begin()) previous[number] = place[-1];
      *(place == tails.end() ? tails.insert(place, 0) : place) = number;
    }
    std::vector<line_pair> chain(tails.size());
    int number = tails.empty() ? none : tails.back();
    for (auto link = chain.rbegin(); link != chain.rend(); ++link, number = previous[number]) *link = pairs[number];
    return chain;
  }

  [[nodiscard]] std::vector<line_pair> anchors(line_pair start, line_pair end, int level, bool unique_only) const {
    std::array<std::vector<int>, 2> lines;
    for (const int side : {0, 1}) {
      for (int line = start[side]; line < end[side]; ++line) {
        if (keys_[side][line].names_values || level == line_keys::op) lines[side].push_back(line);
      }
    }
    return in_order(pair_up(lines, level, unique_only));
  }

  /// What pairing two lines is worth. No number of lines that share only their op is worth one that reads the same.
  [[nodiscard]] int worth(line_pair lines) const {
    if (!agree(lines, line_keys::text)) return agree(lines, line_keys::op) ? 1 : 0;
    if (!keys_[0][lines[0]].names_values) return 900;
    return agree(lines, line_keys::history) ? 1700 : agree(lines, line_keys::operands) ? 1300 : 1000;
  }

  /// The common subsequence of greatest worth, by dynamic programming.
  void align_exactly(line_pair start, line_pair end) {
    const int height = end[0] - start[0];
    const int width = end[1] - start[1];
    std::vector<int> table(static_cast<std::size_t>(height + 1) * (width + 1));
    const auto best = [&](int row, int column) -> int& { return table[(row * (width + 1)) + column]; };
    for (int row = height; row-- > 0;) {
      for (int column = width; column-- > 0;) {
        best(row, column) = std::max({best(row + 1, column), best(row, column + 1),
                                      best(row + 1, column + 1) + worth({start[0] + row, start[1] + column})});
      }
    }
    for (int row = 0, column = 0; row < height && column < width;) {
      const line_pair lines{start[0] + row, start[1] + column};
      if (worth(lines) > 0 && best(row, column) == best(row + 1, column + 1) + worth(lines)) {
        pairs_.push_back(lines);
        ++row, ++column;
      } else {
        ++(best(row, column) == best(row + 1, column) ? row : column);
      }
    }
  }

  /// A unique line is the surer anchor, even at a looser level.
  [[nodiscard]] std::vector<line_pair> surest_anchors(line_pair start, line_pair end) const {
    for (const bool unique_only : {true, false}) {
      for (int level = line_keys::history; level <= (unique_only ? line_keys::text : line_keys::op); ++level) {
        if (auto found = anchors(start, end, level, unique_only); !found.empty()) return found;
      }
    }
    return {};
  }

  void align(line_pair start, line_pair end, int depth) {
    constexpr int deepest = 12;
    constexpr std::int64_t most_cells = 1 << 16;
    const auto has_both = [&] { return start[0] < end[0] && start[1] < end[1]; };
    for (; has_both() && agree(start, line_keys::history); ++start[0], ++start[1]) pairs_.push_back(start);
    while (has_both() && agree({end[0] - 1, end[1] - 1}, line_keys::history)) pairs_.push_back({--end[0], --end[1]});
    if (!has_both()) return;
    if (std::int64_t{end[0] - start[0]} * (end[1] - start[1]) <= most_cells) return align_exactly(start, end);
    std::vector<line_pair> found = depth < deepest ? surest_anchors(start, end) : std::vector<line_pair>();
    if (found.empty()) return;
    pairs_.insert(pairs_.end(), found.begin(), found.end());
    found.push_back(end);
    for (const line_pair& anchor : found) {
      align(start, anchor, depth + 1);
      start = {anchor[0] + 1, anchor[1] + 1};
    }
  }

  std::array<std::vector<line_keys>, 2> keys_;
  std::vector<line_pair> pairs_;
};

}  // namespace inspector
