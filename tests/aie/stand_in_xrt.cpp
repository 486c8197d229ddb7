// A stand-in for libxrt_coreutil.so.2, whose NPU is pantile's simulator. It declares the classes of XRT's headers, so
// the compiler gives its functions their real names. It holds a caller to what the XDNA driver needs: the order of
// calls, the memory groups and flags, and the syncs, without which the device and the host see different bytes.
//
// Its xclbin is what the tests' aiecc writes: a line with a device's name, and then the design.
//   STAND_IN_NPU     the device's name
//   STAND_IN_STATE   a command state that every run ends in
//   STAND_IN_LOG     a file that gains a line for each context and each start
#include <pantile/core/file.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/sim/aie_simulator.hpp>

#include <any>
#include <chrono>
#include <fstream>
#include <map>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size, misc-use-internal-linkage): XRT's own declarations.
enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };

namespace {

using pantile::detail::environment;

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::runtime_error("stand-in: " + rule);
}

void note(const std::string& line) { std::ofstream(environment("STAND_IN_LOG"), std::ios::app) << line << '\n'; }

struct design {
  std::string name;
  std::string text;
};

struct npu {
  std::vector<std::shared_ptr<design>> registered;
};

struct context {
  static inline int open = 0;
  std::shared_ptr<design> loaded;

  explicit context(std::shared_ptr<design> wanted) : loaded(std::move(wanted)) {
    require(open < 6, "npu1 has only 6 contexts");
    note(fmt::format("context {} of {}", ++open, loaded->name));
  }
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context() { --open; }
};

struct buffer {
  std::vector<std::byte> on_host;
  std::vector<std::byte> on_device;
  std::uint32_t flags = 0;
  std::uint32_t group = 0;
};

struct command {
  std::shared_ptr<context> owner;
  std::map<int, std::string> values;
  std::map<int, std::shared_ptr<buffer>> buffers;
  bool is_started = false;
};

std::uint32_t group_for(int argument) { return argument == 1 ? 0x10001 : 0x10000; }

template <class Number>
std::string bytes_of(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

namespace xrt {

namespace info {
enum class device : unsigned { name = 5 };
}  // namespace info

namespace detail {
struct abi;
}  // namespace detail

struct uuid {
  explicit uuid(std::size_t number) : bytes{static_cast<unsigned char>(number)} {}
  uuid(const uuid& other);
  uuid& operator=(const uuid&) = delete;
  ~uuid() = default;
  std::array<unsigned char, 16> bytes;
};
uuid::uuid(const uuid& other) = default;

struct xclbin {
  explicit xclbin(const std::string& path);
  std::shared_ptr<design> handle;
};

struct device {
  explicit device(unsigned index);
  [[nodiscard]] std::any get_info_std(info::device what, const detail::abi& version) const;
  uuid register_xclbin(const xclbin& given);
  std::shared_ptr<npu> handle;
};

struct hw_context {
  enum class access_mode : std::uint8_t { exclusive, shared };
  hw_context(const device& owner, const uuid& identity, access_mode mode);
  std::shared_ptr<context> handle;
};

struct kernel {
  kernel(const hw_context& owner, const std::string& name);
  [[nodiscard]] int group_id(int argument) const;
  std::shared_ptr<context> handle;
};

struct bo {
  enum class flags : std::uint32_t { cacheable = 1U << 24U, host_only = 1U << 29U };
  bo(const device& owner, std::size_t size, flags kind, std::uint32_t group);
  void* map();
  void sync(xclBOSyncDirection direction, std::size_t size, std::size_t offset);
  std::shared_ptr<buffer> handle;
};

struct run {
  explicit run(const kernel& of);
  void set_arg_at_index(int index, const void* value, std::size_t bytes);
  void set_arg_at_index(int index, const bo& memory);
  void start();
  [[nodiscard]] int wait(const std::chrono::milliseconds& timeout) const;
  std::shared_ptr<command> handle;
};
// NOLINTEND(readability-identifier-naming, performance-enum-size, misc-use-internal-linkage)

// NOLINTBEGIN(readability-make-member-function-const): being const would change their names.
xclbin::xclbin(const std::string& path) {
  const std::string file = pantile::detail::read_file(path);
  handle = std::make_shared<design>(design{file.substr(0, file.find('\n')), file.substr(file.find('\n'))});
}

device::device(unsigned index) : handle(std::make_shared<npu>()) {
  require(index == 0 && !environment("STAND_IN_NPU").empty(), "no such device");
}

std::any device::get_info_std(info::device what, const detail::abi& /*version*/) const {
  require(handle && what == info::device::name, "only the name is known");
  return environment("STAND_IN_NPU");
}

uuid device::register_xclbin(const xclbin& given) {
  handle->registered.push_back(given.handle);
  return uuid(handle->registered.size());
}

hw_context::hw_context(const device& owner, const uuid& identity, access_mode mode) {
  const std::size_t number = identity.bytes[0];
  require(number > 0 && number <= owner.handle->registered.size(), "the xclbin is not registered");
  require(mode == access_mode::shared, "a context must be shared");
  handle = std::make_shared<context>(owner.handle->registered[number - 1]);
}

kernel::kernel(const hw_context& owner, const std::string& name) : handle(owner.handle) {
  require(name == "MLIR_AIE", "the xclbin's kernel is MLIR_AIE");
}

int kernel::group_id(int argument) const {
  require(handle && (argument == 1 || (argument >= 3 && argument < 3 + 16)), "that argument is no buffer");
  return static_cast<int>(group_for(argument));
}

bo::bo(const device& /*owner*/, std::size_t size, flags kind, std::uint32_t group) {
  const std::vector<std::byte> garbage(size, std::byte{0xdb});
  handle = std::make_shared<buffer>(buffer{garbage, garbage, static_cast<std::uint32_t>(kind), group});
}

void* bo::map() { return handle->on_host.data(); }

void bo::sync(xclBOSyncDirection direction, std::size_t size, std::size_t offset) {
  require(offset == 0 && size == handle->on_host.size(), "only whole buffers are synced here");
  const bool is_to_device = direction == XCL_BO_SYNC_BO_TO_DEVICE;
  std::ranges::copy(is_to_device ? handle->on_host : handle->on_device,
                    (is_to_device ? handle->on_device : handle->on_host).begin());
}

run::run(const kernel& of) : handle(std::make_shared<command>(command{of.handle})) {}

void run::set_arg_at_index(int index, const void* value, std::size_t bytes) {
  handle->values[index].assign(static_cast<const char*>(value), bytes);
}

void run::set_arg_at_index(int index, const bo& memory) {
  const auto flags = static_cast<std::uint32_t>(index == 1 ? bo::flags::cacheable : bo::flags::host_only);
  require(memory.handle->group == group_for(index) && memory.handle->flags == flags,
          "a buffer has the wrong group or flags");
  handle->buffers[index] = memory.handle;
}

void run::start() {
  require(!std::exchange(handle->is_started, true), "the run has been started, and not waited for");
  require(handle->values[0] == bytes_of(std::uint64_t{3}) && handle->buffers.contains(1),
          "the opcode must be 3, with instructions");
  const std::vector<std::byte>& instructions = handle->buffers[1]->on_device;
  require(handle->values[2] == bytes_of(static_cast<std::uint32_t>(instructions.size() / 4)),
          "the length counts words");
  require(std::string_view(reinterpret_cast<const char*>(instructions.data()), instructions.size())
              .starts_with(handle->owner->loaded->name + " "),
          "the device has not got this kernel's instructions");
  for (const auto& [index, memory] : handle->buffers)
    require(memory->on_host == memory->on_device, "a buffer was changed and not synced");
  note("start " + handle->owner->loaded->name);
}
// NOLINTEND(readability-make-member-function-const)

int run::wait(const std::chrono::milliseconds& timeout) const {
  constexpr int completed = 4;
  require(std::exchange(handle->is_started, false) && timeout.count() > 0,
          "a wait needs a started run and a time limit");
  if (const std::string state = environment("STAND_IN_STATE"); !state.empty()) return std::stoi(state);
  std::vector<std::span<std::byte>> arguments;
  for (int index = 3; handle->buffers.contains(index); ++index)
    arguments.emplace_back(handle->buffers[index]->on_device);
  pantile::detail::aie_model::start(handle->owner->loaded->text, handle->owner->loaded->name, arguments);
  return completed;
}

}  // namespace xrt
