// For Catch2 tests of your own kernels. Include Catch2 first.
//
//   testing::trial trial(compile(my_layer, sizes, nv::sm90));
//   trial.run();
//   CHECK_THAT(trial, testing::agrees_with(my_layer));
#pragma once

#include <pantile/check.hpp>
#include <pantile/pantile.hpp>
#include <pantile/runtime/random_array.hpp>

namespace pantile::testing {

/// One run of a package. Its inputs are random, as are its `inout` tensors. Its other outputs are poisoned, so that an
/// element that is never stored shows. Change any of them before `run`.
class trial {
 public:
  std::vector<array> sources;
  std::vector<array> results;

  /// `sizes` gives the dynamic extents.
  explicit trial(package compiled, const extents& sizes = {}, unsigned seed = 0) : compiled_(std::move(compiled)) {
    const detail::program& contents = compiled_.detail_contents();
    extents known = sizes;
    detail::choose_strides(contents, known);
    const detail::sized_program sized(contents, known);
    for (std::size_t index = 0; index < contents.extents.size(); ++index)
      if (!contents.extents[index].is_stride) sizes_.set(contents.extents[index].name, sized.values[index]);
    std::mt19937 random(seed);
    for (std::size_t index = 0; const package::argument& argument : compiled_.arguments()) {
      array& values = (argument.is_output ? results : sources)
                          .emplace_back(detail::random_array(argument.type, sized.buffers[index++].shape, random));
      if (argument.is_output && !argument.is_updated) std::ranges::fill(values.bytes(), std::byte{0xff});
    }
  }

  /// Runs on hardware where there is some and on a model otherwise, and returns which.
  std::string run() {
    starts_.clear();
    for (std::size_t index = 0; const package::argument& argument : compiled_.arguments()) {
      if (argument.is_updated) starts_.push_back(results.at(index));
      index += argument.is_output ? 1 : 0;
    }
    return device_ = pantile::run(compiled_, {sources.begin(), sources.end()}, {results.begin(), results.end()});
  }

  /// How the results differ from what the kernel's own text gives, beyond what rounding allows. Empty if they do not.
  /// Pass `fast_math` in `settings` if the package was compiled with it.
  template <class Kernel>
  [[nodiscard]] std::string difference_from(const Kernel& kernel, const options& settings = {}) const {
    const detail::check_job checking{
        .supply = [&](const package& /*unfinished*/, extents& /*sizes*/) { return sources; },
        .results = results,
        .starts = starts_};
    detail::request job =
        detail::make_request(detail::emitter_of(kernel, detail::here()), sizes_, {.fast_math = settings.fast_math});
    for (const package::argument& argument : compiled_.arguments()) job.source.argument_names.push_back(argument.name);
    job.stop_after = "1";
    const check_report report = detail::check_compilation(
        job, checking, [](const detail::request& given) { detail::compile_request(given, cpu::host, false); });
    const pass_verdict& first = report.passes.front();
    return first.result == verdict::right ? "" : first.detail;
  }

  friend std::ostream& operator<<(std::ostream& to, const trial& each) {
    return to << each.compiled_.name() << " at " << detail::format_extents(each.sizes_) << " on " << each.device_;
  }

 private:
  package compiled_;
  extents sizes_;
  std::vector<array> starts_;
  std::string device_ = "no device yet";
};

/// Values for a package's dynamic extents: all 1, and then mixtures of sizes on and beside those of tiles.
inline std::vector<extents> awkward_sizes(const package& compiled, int count = 8) {
  constexpr std::array choices{1, 2, 7, 15, 16, 17, 31, 33, 63, 64, 65, 100, 127, 129};
  std::mt19937 random(0);
  std::vector<extents> all(std::max(count, 1));
  for (extents& sizes : all) {
    for (const detail::extent_info& extent : compiled.detail_contents().extents) {
      if (extent.size == dynamic && extent.base < 0 && !extent.is_stride)
        sizes.set(extent.name, &sizes == all.data() ? 1 : choices.at(random() % choices.size()));
    }
  }
  return all;
}

/// Why `run` would use a model for this target. Empty if it would use hardware.
inline std::string missing_hardware(const target& machine) {
  const auto serves = [&](const detail::device_kind& each) {
    return machine.name.starts_with(each.targets) && each.is_default();
  };
  return std::ranges::any_of(detail::hardware_devices, serves)
             ? ""
             : fmt::format("no device that runs {} was found", machine.name);
}

#ifdef CHECK_THAT

/// A matcher for a `trial` that has run.
template <class Kernel>
auto agrees_with(Kernel kernel, const options& settings = {}) {
  using namespace Catch::Matchers;
#ifndef SKIP
  using Catch::MatcherBase;
#endif
  struct agreement final : MatcherBase<trial> {
    Kernel kernel;
    options settings;
    mutable std::string difference;

    agreement(Kernel given, options chosen) : kernel(std::move(given)), settings(std::move(chosen)) {}
    bool match(const trial& done) const override {
      return (difference = done.difference_from(kernel, settings)).empty();
    }
    // NOLINTNEXTLINE(misc-override-with-different-visibility): users may ask for the text.
    std::string describe() const override {
      return difference.empty() ? "agrees with its kernel" : "differs: " + difference;
    }
  };
  return agreement(std::move(kernel), settings);
}

// Catch2 2 cannot skip, so there the test warns and ends.
#ifdef SKIP
#define PANTILE_DETAIL_SKIP(reason) SKIP(reason)
#else
#define PANTILE_DETAIL_SKIP(reason) \
  WARN("skipped: " << (reason));    \
  return
#endif

/// Skips the test, with the reason, unless this machine has hardware for the target.
#define PANTILE_REQUIRE_HARDWARE(machine)                                                            \
  do {                                                                                               \
    if (const std::string reason = ::pantile::testing::missing_hardware(machine); !reason.empty()) { \
      PANTILE_DETAIL_SKIP(reason);                                                                   \
    }                                                                                                \
  } while (false)

#endif

}  // namespace pantile::testing
