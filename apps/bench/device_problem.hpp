// One problem's tensors on one device, on which its variants are checked and timed. A variant is a package or a
// vendor's library. Each launches as an application would: on its own memory and its own queue.
#pragma once

#include <common/inputs.hpp>
#include <pantile/runtime.hpp>
#include <pantile/runtime/devices.hpp>

namespace apps {

/// Microseconds per launch.
struct timing {
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
};

/// Hears the share of the work that is done.
using progress = std::function<void(double)>;

/// Takes one sample of each variant in turn, so that clocks and temperature are the same for all. Half as many
/// rounds again come first, to bring the GPU to the clock that it can sustain.
inline std::vector<timing> interleave(std::size_t variants, int rounds, const progress& report,
                                      const std::function<double(std::size_t)>& sample) {
  std::vector<std::vector<double>> samples(variants);
  const int warming = (rounds + 1) / 2;
  for (int round = -warming; round < rounds; ++round) {
    if (report) report(static_cast<double>(round + warming) / (rounds + warming));
    for (std::size_t turn = 0; turn < variants; ++turn) {
      const std::size_t index = (turn + round + rounds) % variants;
      const double microseconds = sample(index);
      if (round >= 0) samples[index].push_back(microseconds);
    }
  }
  std::vector<timing> result;
  for (std::vector<double>& each : samples) {
    std::ranges::sort(each);
    result.push_back({each[each.size() / 2], each[each.size() / 4], each[each.size() * 3 / 4]});
  }
  return result;
}

/// Microseconds, by the position of each launch in its program.
using launch_times = std::map<std::size_t, double>;

/// Runs `action`, during which `listener` hears of each kernel that is queued.
inline void listening(const std::function<void(std::size_t kernel, bool is_queued)>& listener,
                      const std::function<void()>& action) {
  const auto forget = [](const auto* /*same*/) { pantile::detail::launch_listener = nullptr; };
  const std::unique_ptr<const void, decltype(forget)> scope(pantile::detail::launch_listener = &listener, forget);
  action();
}

struct problem_source {
  std::string shape;                ///< The dynamic extents.
  std::vector<std::string> inputs;  ///< With none, they are random.
  bool misalign = false;            ///< Move every tensor one element off its allocation's start, where that can be.
  /// What the updated outputs hold at first, in order. With none, that is random.
  std::vector<std::string> starts{};
  std::vector<pantile::array> values{};  ///< Inputs that are in memory already, in the place of files.
};

class device_problem {
 public:
  struct peer_info {
    std::string name;
    std::string version;
    /// Why its numbers are not held to the reference. Empty if they are.
    std::string unchecked{};
  };

  device_problem(const pantile::package& compiled, const problem_source& source)
      : arguments_(compiled.arguments()), sizes_(pantile::detail::extents_of(compiled.detail_contents())) {
    for (const auto& entry : pantile::detail::parse_extents(source.shape)) {
      if (sizes_.find(entry.name()) == pantile::dynamic) sizes_.set(entry.name(), entry.size);
    }
    if (!std::ranges::all_of(source.inputs, is_npz))
      check_count(compiled.name(), only(arguments_, false), source.inputs.size(), "--in");
    arrays_.sources = read_inputs(open_inputs(source.inputs, names_of_inputs(arguments_)), only(arguments_, false),
                                  sizes_, compiled.detail_contents().is_imported);
    if (!source.values.empty()) arrays_.sources = source.values;
    pantile::detail::choose_strides(compiled.detail_contents(), sizes_);
    complete(arrays_, arguments_, sizes_, 0);
    pantile::extents checked;
    in_order_ = pantile::detail::match_arguments(compiled, arrays_.inputs(), arrays_.outputs(), checked);
    geometries_ = pantile::detail::sized_program(compiled.detail_contents(), sizes_).buffers;
    std::mt19937 random(1);
    for_each_output([&](std::size_t argument, const pantile::array& result) {
      if (!arguments_[argument].is_updated) return;
      const std::size_t number = starts_.size();
      pantile::array start = number < source.starts.size()
                                 ? pantile::detail::npy_file(source.starts[number]).as(result.type(), {})
                                 : pantile::detail::random_array(result.type(), result.shape(), random);
      if (start.shape() != result.shape())
        pantile::detail::refuse("{} must have the shape of {}", source.starts[number], arguments_[argument].name);
      starts_.emplace(argument, std::move(start));
    });
  }
  device_problem(const device_problem&) = delete;
  device_problem& operator=(const device_problem&) = delete;
  virtual ~device_problem() = default;

  /// With whether it is hardware or a model.
  [[nodiscard]] virtual std::string device() const = 0;
  /// Variants are numbered as they are added.
  virtual void add(const pantile::package& compiled) = 0;
  /// For each peer of the device, a call that adds its equal of a kernel that has a reference, or refuses.
  virtual std::vector<std::function<peer_info()>> peers(const pantile::package& compiled) = 0;
  [[nodiscard]] virtual std::vector<timing> time(int rounds, const progress& report) const = 0;

  /// Of one run of a package. By default the host's clock times each kernel, from an idle device until it is idle
  /// again.
  virtual launch_times time_launches(std::size_t variant) {
    launch_times times;
    std::chrono::steady_clock::time_point start;
    const auto note = [&](std::size_t kernel, bool is_queued) {
      wait();
      const auto now = std::chrono::steady_clock::now();
      if (is_queued) times[kernel] = std::chrono::duration<double, std::micro>(now - start).count();
      start = now;
    };
    listening(note, [&] { launch(variant); });
    return times;
  }

  [[nodiscard]] const pantile::extents& sizes() const { return sizes_; }
  [[nodiscard]] const std::vector<pantile::array>& sources() const { return arrays_.sources; }

  /// Poisons or restores the outputs, runs a variant and fetches them.
  const std::vector<pantile::array>& results_of(std::size_t variant) {
    for_each_output([&](std::size_t argument, pantile::array& result) {
      poison(result);
      upload(argument, memory_for(argument, starts_.contains(argument) ? starts_.at(argument) : result));
    });
    launch(variant);
    for_each_output([&](std::size_t argument, pantile::array& result) {
      const pantile::detail::buffer_geometry& geometry = geometries_[argument];
      std::vector<std::byte> strided(geometry.strides.empty() ? 0 : geometry.span_bytes);
      download(argument, strided.empty() ? result.bytes() : strided);
      if (!strided.empty()) pantile::detail::pack_strided(result, strided, geometry.shape, geometry.strides);
    });
    return arrays_.results;
  }

 protected:
  static std::shared_ptr<const pantile::detail::loaded_module> load(const pantile::package& compiled,
                                                                    void* queue = nullptr) {
    return load_on(pantile::detail::hardware_devices, compiled, {}, {.queue = queue});
  }

  [[nodiscard]] const std::vector<const pantile::array*>& arrays_in_order() const { return in_order_; }

  /// What the device holds for an argument. It lasts until the next call.
  std::span<const std::byte> memory_for(std::size_t argument, const pantile::array& values) {
    const pantile::detail::buffer_geometry& geometry = geometries_[argument];
    if (geometry.strides.empty()) return values.bytes();
    return strided_ = pantile::detail::unpack_strided(values, geometry.shape, geometry.strides);
  }

  /// What a launch takes for an argument whose copy on the device is `copy`. A scalar stays on the host.
  [[nodiscard]] const void* launch_pointer(std::size_t argument, const void* copy) const {
    return arguments_[argument].is_scalar ? in_order_[argument]->bytes().data() : copy;
  }

  virtual void upload(std::size_t argument, std::span<const std::byte> from) = 0;
  virtual void download(std::size_t argument, std::span<std::byte> to) = 0;
  virtual void launch(std::size_t variant) = 0;
  /// For a device whose launches return before they are done.
  virtual void wait() {}

 private:
  void for_each_output(const auto& visit) {
    auto result = arrays_.results.begin();
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      if (arguments_[index].is_output) visit(index, *result++);
    }
  }

  argument_list arguments_;
  pantile::extents sizes_;
  run_arrays arrays_;
  std::map<std::size_t, pantile::array> starts_;  ///< By the position of an updated argument.
  std::vector<const pantile::array*> in_order_;
  std::vector<pantile::detail::buffer_geometry> geometries_;
  std::vector<std::byte> strided_;
};

}  // namespace apps
