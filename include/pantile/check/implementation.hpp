// Defines check(). Include it in one translation unit, or link pantile::compiled. It needs all the other parts.
#pragma once

#include <pantile/check/log_checker.hpp>
#include <pantile/check/program_checker.hpp>

namespace pantile {
namespace detail {

check_job make_check_job(const check_options& options) {
  const auto supply = [&options](const package& unfinished, extents& sizes) {
    for (const named_size& entry : options.sizes) sizes.set(entry.name(), entry.size);
    std::vector<package::argument> wanted = unfinished.arguments();
    std::erase_if(wanted, std::mem_fn(&package::argument::is_output));
    if (!options.sources.empty() && options.sources.size() != wanted.size())
      refuse("{} takes {} inputs, not {}", unfinished.name(), wanted.size(), options.sources.size());
    for (const auto& [argument, given] : llvm::zip(wanted, options.sources)) match_argument(argument, given, sizes);
    if (!options.sources.empty()) return std::vector<array>(options.sources.begin(), options.sources.end());
    const sized_program sized(unfinished.detail_contents(), sizes);
    std::mt19937 random(options.seed);
    std::vector<array> sources;
    for (const auto& [buffer, geometry] : llvm::zip(unfinished.detail_contents().buffers, sized.buffers)) {
      if (buffer.role == buffer_role::input) sources.push_back(random_array(buffer.type, geometry.shape, random));
    }
    return sources;
  };
  return {.supply = supply,
          .follow = options.follow,
          .seconds = options.seconds,
          .seed = options.sources.empty() ? std::optional(options.seed) : std::nullopt};
}

namespace checking {

/// Checks on normal inputs, or on small ones if those leave it undecided, and then on extreme ones.
inline check_report check_rounds(bool draws_inputs, const std::function<check_report(const check_round&)>& check) {
  check_report report = check({});
  if (!draws_inputs || report.first_wrong() != nullptr) return report;
  const auto check_on = [&](input_kind kind) {
    check_report other = check({kind});
    for (pass_verdict& each : other.passes) {
      if (each.result == verdict::wrong) each.detail += fmt::format("\nthis is on {}", describe(kind));
    }
    return other;
  };
  if (llvm::any_of(report.passes, [](const pass_verdict& each) {
        return each.detail == program_checker::overflows || llvm::StringRef(each.detail).contains(bounds::too_wide);
      }))
    report = check_on(input_kind::small);
  const auto last =
      std::ranges::find(report.passes.rbegin(), report.passes.rend(), verdict::right, &pass_verdict::result);
  if (report.first_wrong() != nullptr || last == report.passes.rend()) return report;
  const check_round trial{input_kind::extreme, report.passes.rend() - last - 1};
  return check(trial).first_wrong() == nullptr ? report : check_on(input_kind::extreme);
}

inline check_report check_compilation_once(request job, check_job checking, const check_round& round,
                                           const std::function<void(const request&)>& compile) {
  if (round.last_only) checking.follow.clear();
  if (round.last_only && (!job.trace.empty() || std::getenv("PANTILE_TRACE") != nullptr)) job.trace = "/dev/null";
  report_writer writer;
  program_checker checker(checking, round, writer);
  job.observer = &checker;
  job.candidates = 1;
  try {
    compile(job);
  } catch (const error& problem) {
    // Wrong IR may well make a later pass fail, and the wrong pass is the one to name.
    check_report report = writer.collect();
    if (report.first_wrong() == nullptr) throw;
    report.passes.push_back({"(the rest)", verdict::not_checked, problem.what()});
    return report;
  }
  return writer.collect();
}

inline check_report check_log_once(log_job job, const pass_log& log, const check_round& round) {
  if (round.last_only) job.trace.clear(), job.follow.clear();
  report_writer writer;
  const std::scoped_lock turn(llvm_in_use);
  // MLIR's parser recurses without limit, and its verifiers trust their input. After a crash, start again without that
  // dump.
  for (log_checker::exclusions excluded;;) {
    try {
      run_isolated([&](const stage_reporter& /*report*/) {
        concerning(job.name, [&] { log_checker(job, round, writer, excluded).run(log); });
        return std::string();
      });
      return writer.collect();
    } catch (const child_crash& crash) {
      const std::string cause = fmt::format("reading or running it ends in a crash ({})", ::strsignal(crash.signal));
      if (!excluded.emplace(writer.collect().passes.size(), cause).second) refuse("{}: {}", job.name, cause);
    }
  }
}

}  // namespace checking

check_report check_compilation(const request& job, const check_job& checking,
                               const std::function<void(const request&)>& compile) {
  return checking::check_rounds(checking.seed.has_value(), [&](const checking::check_round& round) {
    return checking::check_compilation_once(job, checking, round, compile);
  });
}

check_report check_log(log_job job) {
  const pass_log log = concerning(job.name, [&] { return pass_log(std::move(job.text)); });
  return checking::check_rounds(job.input_files.empty(), [&](const checking::check_round& round) {
    return checking::check_log_once(job, log, round);
  });
}

}  // namespace detail

std::string to_string(const check_report& report) {
  std::size_t width = 0;
  for (const pass_verdict& each : report.passes) width = std::max(width, each.pass.size());
  std::string text;
  for (const auto& [number, each] : llvm::enumerate(report.passes)) {
    const std::string remark = each.result == verdict::wrong ? "" : each.detail.substr(0, each.detail.find('\n'));
    text += fmt::format("{:>3} {:<{}}  {}{}{}\n", number, each.pass, width,
                        detail::verdict_names.at(static_cast<std::size_t>(each.result)), remark.empty() ? "" : ": ",
                        remark);
  }
  const pass_verdict* wrong = report.first_wrong();
  const auto count = [&](verdict result) { return std::ranges::count(report.passes, result, &pass_verdict::result); };
  if (wrong == nullptr)
    return text +
           fmt::format("{} right, none wrong, {} not checked\n", count(verdict::right), count(verdict::not_checked));
  text += fmt::format("the first wrong pass is {}, {}:\n", wrong - report.passes.data(), wrong->pass);
  for (const std::string_view line : detail::split(wrong->detail, "\n")) text += fmt::format("  {}\n", line);
  return text;
}

}  // namespace pantile
