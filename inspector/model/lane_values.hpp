// Works out the integers and addresses that the lanes of one subgroup compute, from lane-level MLIR in the `arith` and
// `llvm` dialects. It runs nothing but the definitions that a value depends on.
//
// It takes the first workgroup, each loop at its start, and every buffer to begin at address 0.
#pragma once

#include "attribute_text.hpp"
#include "listing.hpp"

#include <map>
#include <set>

namespace inspector {

/// A line without its location.
inline std::string_view without_location(std::string_view line) {
  return trimmed(line.ends_with(')') ? line.substr(0, line.rfind(" loc(")) : line);
}

/// Of a scalar or a vector type; nothing for any other.
inline std::optional<int> bytes_of_type(std::string_view type) {
  if (type.starts_with("vector<")) {
    const shaped_type vector = shaped_type::read(type.substr(7));
    return vector.shape.empty() ? std::nullopt : std::optional(vector.count() * bytes_in(vector.element));
  }
  if (type.starts_with("!llvm.ptr")) return 8;
  return type.empty() || type.starts_with('!') ? std::nullopt : std::optional(bytes_in(type));
}

class lane_values {
 public:
  using numbers = std::vector<std::int64_t>;

  lane_values(const listing& code, int lanes, int subgroup) : code_(code), lanes_(lanes), subgroup_(subgroup) {}

  /// What had to be made up beyond that, each as "%arg4 is 4096".
  std::set<std::string> assumptions;

  /// Refuses a value that depends on data or on an op that it does not know, and names the line.
  numbers of(int mention_number, int depth = 0) {
    constexpr int deepest = 400;
    const mention& use = code_.at(mention_number);
    if (use.definition == none || depth > deepest) give_up(use.line);
    const std::pair key(use.definition, result_number(use));
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const mention& definition = code_.at(use.definition);
    const int source = source_of(use);
    numbers result = source != none           ? of(source, depth + 1)
                     : definition.ordinal < 0 ? parameter(definition)
                                              : computed(definition.line, depth + 1);
    return known_[key] = std::move(result);
  }

 private:
  [[noreturn]] void give_up(int line) const {
    const std::string_view op = code_.op(line);
    pantile::detail::refuse("The address depends on {} on line {}, which is known only when the kernel runs.",
                            op.empty() ? "a value" : op, line + 1);
  }

  [[nodiscard]] numbers all(std::int64_t number) const { return numbers(lanes_, number); }

  [[nodiscard]] int result_number(const mention& use) const {
    return static_cast<int>(pantile::detail::parse_integer(between(code_.name(use), "#", " ")).value_or(0));
  }

  /// The mention that a loop's or a block's argument, or a loop's result, starts from.
  [[nodiscard]] int source_of(const mention& use) const {
    const mention& definition = code_.at(use.definition);
    const auto mentions = code_.mentions_on(definition.line);
    const auto after = [&](const mention& each, int count) {
      const auto line = code_.mentions_on(each.line);
      return &each - line.data() + count < std::ssize(line) ? code_.number_of(each) + count : none;
    };
    if (code_.op(definition.line) == "scf.for") {
      // The induction variable is the first argument, so result r starts as argument r + 1.
      const int ordinal = definition.ordinal < 0 ? definition.ordinal : -2 - result_number(use);
      const auto argument = std::ranges::find(mentions, ordinal, &mention::ordinal);
      return argument == mentions.end() ? none : after(*argument, 1);
    }
    const bool is_branched_to = code_.name(mentions.front()).starts_with('^') && mentions.front().next_use != none;
    return is_branched_to ? after(code_.at(mentions.front().next_use), -definition.ordinal - 1) : none;
  }

  numbers parameter(const mention& definition) {
    constexpr std::int64_t usual_size = 4096;
    if (!code_.op(definition.line).ends_with("func")) give_up(definition.line);
    if (code_.line(definition.line).substr(definition.column + definition.length).starts_with(": !llvm.ptr"))
      return all(0);
    assumptions.insert(fmt::format("{} is {}", code_.name(definition), usual_size));
    return all(usual_size);
  }

  [[nodiscard]] std::optional<numbers> position(std::string_view op, std::string_view text) const {
    const auto is_any = [&](std::initializer_list<std::string_view> signs) {
      return std::ranges::any_of(signs, [&](auto sign) { return contains(op == "llvm.call" ? text : op, sign); });
    };
    numbers counted(lanes_);
    std::iota(counted.begin(), counted.end(), 0);
    if (is_any({"gpu.lane_id", "sreg.laneid", "get_sub_group_local_id"})) return counted;
    if (is_any({"gpu.subgroup_id", "ttg.warp_id", "get_sub_group_id"})) return all(subgroup_);
    if (is_any({"gpu.block_id", "gpu.cluster_id", "gpu.cluster_block_id", "sreg.ctaid", "sreg.clusterid",
                "sreg.cluster.cta", "get_group_id", "mlir.addressof", "mlir.zero"}))
      return all(0);
    if (op != "nvvm.read.ptx.sreg.tid.x" && (op != "gpu.thread_id" || !contains(text, " x"))) return std::nullopt;
    for (std::int64_t& each : counted) each += subgroup_ * lanes_;
    return counted;
  }

  static int bits_of(std::string_view type) {
    return static_cast<int>(std::clamp<std::int64_t>(
        type.starts_with('i') ? pantile::detail::parse_integer(type.substr(1)).value_or(64) : 64, 1, 64));
  }
  static std::uint64_t as_unsigned(std::uint64_t number, int bits) { return number << (64 - bits) >> (64 - bits); }
  static std::int64_t as_signed(std::uint64_t number, int bits) {
    return static_cast<std::int64_t>(number << (64 - bits)) >> (64 - bits);
  }

  /// Nothing for another op, and for what has no defined result.
  static std::optional<std::uint64_t> apply(std::string_view name, std::int64_t left, std::int64_t right, int bits) {
    const std::uint64_t a = as_unsigned(left, bits);
    const std::uint64_t b = as_unsigned(right, bits);
    const auto is = [&](std::string_view arith, std::string_view llvm) { return name == arith || name == llvm; };
    if (is("addi", "add")) return a + b;
    if (is("subi", "sub")) return a - b;
    if (is("muli", "mul")) return a * b;
    if (is("andi", "and")) return a & b;
    if (is("ori", "or")) return a | b;
    if (is("xori", "xor")) return a ^ b;
    if (is("minsi", "smin")) return std::min(left, right);
    if (is("maxsi", "smax")) return std::max(left, right);
    if (is("minui", "umin")) return std::min(a, b);
    if (is("maxui", "umax")) return std::max(a, b);
    if (b < 64 && is("shli", "shl")) return a << b;
    if (b < 64 && is("shrui", "lshr")) return a >> b;
    if (b < 64 && is("shrsi", "ashr")) return left >> b;
    if (b > 0 && is("divui", "udiv")) return a / b;
    if (b > 0 && is("remui", "urem")) return a % b;
    if (right > 0 && is("divsi", "sdiv")) return left / right;
    if (right > 0 && is("remsi", "srem")) return left % right;
    return std::nullopt;
  }

  static bool holds(std::string_view predicate, std::int64_t left, std::int64_t right, int bits) {
    const auto order =
        predicate.starts_with('u') ? as_unsigned(left, bits) <=> as_unsigned(right, bits) : left <=> right;
    if (predicate == "eq" || predicate == "ne") return (order == 0) == (predicate == "eq");
    return order == 0 ? predicate.ends_with('e') : (order < 0) == contains(predicate, "l");
  }

  /// The mention that was put in a field of a struct.
  [[nodiscard]] int field_of(int whole, std::string_view field, int line) const {
    constexpr int most_steps = 4096;
    for (int step = 0; step < most_steps && code_.at(whole).definition != none; ++step) {
      const int defined_on = code_.at(code_.at(whole).definition).line;
      const std::vector<int> operands = code_.operands_on(defined_on);
      if (const int source = source_of(code_.at(whole)); source != none) {
        whole = source;
      } else if (code_.op(defined_on) != "llvm.insertvalue" || operands.size() != 2) {
        break;
      } else if (between(code_.line(defined_on), "[", "]") == field) {
        return operands[0];
      } else {
        whole = operands[1];
      }
    }
    give_up(line);
  }

  numbers element_pointer(int line, std::string_view text, const std::vector<int>& operands, int depth) {
    const std::string_view index = between(text, "[", "]");
    numbers result = of(operands[0], depth);
    if (index.find_first_not_of("0, ") == std::string_view::npos) return result;
    const auto bytes = bytes_of_type(between(between(text, " -> ", "\n"), ", ", "\n"));
    const auto constant = pantile::detail::parse_integer(index);
    if (!bytes || contains(index, ",") || (!constant && operands.size() != 2)) give_up(line);
    const numbers steps = constant ? all(*constant) : of(operands[1], depth);
    for (int lane = 0; lane < lanes_; ++lane)
      result[lane] = as_signed(result[lane] + (static_cast<std::uint64_t>(steps[lane]) * *bytes), 64);
    return result;
  }

  /// A number that all lanes load from one place shifts all their addresses alike, as a rule.
  numbers loaded(int line, int address, int depth) {
    const int defined_on = code_.at(address).definition == none ? line : code_.at(code_.at(address).definition).line;
    if (code_.op(defined_on) != "llvm.alloca") {
      const numbers places = of(address, depth);
      if (std::ranges::count(places, places[0]) != lanes_) give_up(line);
    }
    assumptions.insert(fmt::format("line {} loads 0", line + 1));
    return all(0);
  }

  numbers constant(int line, std::string_view text) {
    const auto words = pantile::detail::split(between(text, "constant", "\n"), " ()");
    if (!words.empty() && (words[0] == "true" || words[0] == "false")) return all(words[0] == "true" ? -1 : 0);
    const auto number = words.empty() ? std::nullopt : pantile::detail::parse_integer(words[0]);
    if (!number) give_up(line);
    return all(*number);
  }

  /// Numbers are kept sign-extended, so true is -1.
  numbers computed(int line, int depth) {
    const std::string_view text = without_location(code_.line(line).substr(0, longest_line));
    const std::string_view op = code_.op(line);
    const std::string_view name = op.substr(op.rfind('.') + 1);
    const std::vector<int> operands = code_.operands_on(line);
    if (auto found = position(op, text)) return *found;
    if (name == "constant") return constant(line, text);
    if (operands.empty()) give_up(line);
    if (op == "llvm.getelementptr") return element_pointer(line, text, operands, depth);
    if (op == "llvm.extractvalue") return of(field_of(operands[0], between(text, "[", "]"), line), depth);
    if (name == "unrealized_conversion_cast" && operands.size() == 1) return of(operands[0], depth);
    if (op == "llvm.load") return loaded(line, operands[0], depth);
    if (op == "nvvm.shfl.sync" && contains(text, " idx ") && operands.size() == 4)
      return all(of(operands[1], depth)[as_unsigned(of(operands[2], depth)[0], 5) % lanes_]);
    if (contains(text, "vector<") || (!op.starts_with("arith.") && !op.starts_with("llvm."))) give_up(line);
    std::vector<numbers> inputs;
    inputs.reserve(operands.size());
    for (const int operand : operands) inputs.push_back(of(operand, depth));
    return elementwise(line, text, name, inputs);
  }

  [[nodiscard]] numbers elementwise(int line, std::string_view text, std::string_view name,
                                    const std::vector<numbers>& inputs) const {
    constexpr std::array<std::string_view, 4> zero_extending{"extui", "zext", "index_castui", "inttoptr"};
    constexpr std::array<std::string_view, 8> sign_extending{"extsi",      "sext",     "trunci",        "trunc",
                                                             "index_cast", "ptrtoint", "addrspacecast", "freeze"};
    const int bits = bits_of(text.substr(text.rfind(' ') + 1));
    const int input_bits = bits_of(between(text.substr(std::min(text.rfind(" : "), text.size())), " : ", " "));
    const auto words = pantile::detail::split(between(text, "cmp", "%"), " \",");
    numbers result = inputs[0];
    for (int lane = 0; lane < lanes_; ++lane) {
      std::optional<std::uint64_t> own;
      if (inputs.size() == 1 && std::ranges::count(zero_extending, name) > 0) {
        own = as_unsigned(inputs[0][lane], input_bits);
      } else if (inputs.size() == 1 && std::ranges::count(sign_extending, name) > 0) {
        own = inputs[0][lane];
      } else if (inputs.size() == 3 && name == "select") {
        own = inputs[inputs[0][lane] != 0 ? 1 : 2][lane];
      } else if (inputs.size() == 2 && (name == "cmpi" || name == "icmp") && !words.empty()) {
        own = holds(words.back(), inputs[0][lane], inputs[1][lane], bits) ? UINT64_MAX : 0;
      } else if (inputs.size() == 2) {
        own = apply(name, inputs[0][lane], inputs[1][lane], bits);
      }
      if (!own) give_up(line);
      result[lane] = as_signed(*own, bits);
    }
    return result;
  }

  const listing& code_;
  int lanes_;
  int subgroup_;
  std::map<std::pair<int, int>, numbers> known_;  ///< By definition and result number.
};

}  // namespace inspector
