// A kernel that was found in a log: how it is launched, and what it is given.
#pragma once

#include <pantile/check/kernel_checker.hpp>
#include <pantile/runtime/npy.hpp>
#include <pantile/runtime/random_array.hpp>
#include <pantile/sim/gpu/stage.hpp>

namespace pantile::detail::checking {

/// Those of one name, or all if that is empty.
inline std::vector<mlir::FunctionOpInterface> kernels_in(mlir::Operation* module, llvm::StringRef name) {
  std::vector<mlir::FunctionOpInterface> found;
  module->walk([&](mlir::FunctionOpInterface function) {
    const bool is_kernel = function->hasAttr("gpu.kernel") || function->hasAttr("kernel");
    if (is_kernel && !function.isExternal() && (name.empty() || function.getName() == name)) found.push_back(function);
  });
  return found;
}

class logged_kernel {
 public:
  /// From its first dump. What that does not tell, the job must.
  logged_kernel(mlir::FunctionOpInterface function, mlir::Operation* module, const log_job& job, input_kind kind)
      : job_(job), kind_(kind) {
    module->walk([&](mlir::gpu::LaunchFuncOp each) {
      if (!call_ && each.getKernelName() == function.getName()) call_ = each;
    });
    shape_.grid = job.grid ? *job.grid : grid_of(function);
    shape_.block = job.block ? *job.block : block_of(function);
    constexpr std::int64_t most_threads = 1024;
    const auto count = [](const launch_size& size) {
      return std::accumulate(size.begin(), size.end(), 1.0, std::multiplies());
    };
    if (std::ranges::min(shape_.block) < 1 || count(shape_.block) > most_threads)
      refuse("a workgroup has from 1 to {} threads, not {}", most_threads, format_shape(shape_.block));
    if (std::ranges::min(shape_.grid) < 1 || count(shape_.grid) > largest_extent)
      refuse("a grid has from 1 to {} workgroups, not {}", largest_extent, format_shape(shape_.grid));
    std::mt19937 random(job.seed);
    for (const auto& [number, type] : llvm::enumerate(function.getArgumentTypes())) {
      const std::string name = fmt::format("arg{}", number);
      if (const auto memref = mlir::dyn_cast<mlir::MemRefType>(type))
        tensors.push_back(make_tensor(name, memref, random));
      scalars_.push_back(mlir::isa<mlir::MemRefType>(type) ? std::nullopt
                                                           : std::optional(make_scalar(name, number, type, random)));
    }
    if (tensors.empty())
      refuse("@{} takes no memref, so its tensors are not known; start the log at an earlier pass",
             function.getName().str());
    if (!job.input_files.empty() && job.input_files.size() != tensors.size())
      refuse("@{} needs --in {} times, once for each memref, not {}", function.getName().str(), tensors.size(),
             job.input_files.size());
    call_ = nullptr;
  }

  std::vector<tensor> tensors;

  [[nodiscard]] stage stage_of(mlir::FunctionOpInterface function, mlir::Operation* module) const {
    // The checker may run it on a copy of the module.
    const auto run = [this, name = function.getName().str()](stage_run given) {
      const mlir::FunctionOpInterface function = kernels_in(given.module, name).front();
      std::vector<lane> arguments = arguments_for(function, given);
      gpu_model::run_launch(std::move(given), function, shape_, std::move(arguments));
    };
    return {.module = module, .run = run, .is_launch = true, .is_from_log = true};
  }

 private:
  static std::optional<launch_size> constant_size(mlir::gpu::KernelDim3 values) {
    const auto sizes = mlir::getConstantIntValues(mlir::getAsOpFoldResult({values.x, values.y, values.z}));
    return sizes ? std::optional(launch_size{(*sizes)[0], (*sizes)[1], (*sizes)[2]}) : std::nullopt;
  }

  static std::optional<launch_size> declared_size(mlir::Operation* function, llvm::StringRef name) {
    auto sizes = function->getAttrOfType<mlir::DenseI32ArrayAttr>(name);
    if (!sizes) sizes = function->getAttrOfType<mlir::DenseI32ArrayAttr>("gpu." + name.str());
    return sizes && sizes.size() == 3 ? std::optional(launch_size{sizes[0], sizes[1], sizes[2]}) : std::nullopt;
  }

  launch_size grid_of(mlir::FunctionOpInterface function) {
    if (const auto launched = call_ ? constant_size(call_.getGridSizeOperandValues()) : std::nullopt) return *launched;
    if (const auto declared = declared_size(function, "known_grid_size")) return *declared;
    if (gpu_model::has_op(function, llvm::IsaPred<mlir::gpu::BlockIdOp, mlir::gpu::GlobalIdOp>))
      refuse("the IR does not give the grid of @{}; add --grid X,Y,Z", function.getName().str());
    return {1, 1, 1};
  }

  launch_size block_of(mlir::FunctionOpInterface function) {
    if (const auto launched = call_ ? constant_size(call_.getBlockSizeOperandValues()) : std::nullopt) return *launched;
    if (const auto declared = declared_size(function, "known_block_size")) return *declared;
    std::int64_t subgroups = 0;
    function.walk([&](mlir::Operation* op) {
      const auto note = [&](mlir::xegpu::LayoutAttr each) {
        if (each.getSgLayout()) subgroups = std::max(subgroups, mlir::computeProduct(each.getEffectiveSgLayoutAsInt()));
      };
      op->getAttrDictionary().walk(note);
      for (mlir::Type type : op->getResultTypes()) type.walk(note);
    });
    if (subgroups == 0)
      refuse("the IR does not give the size of a workgroup of @{}; add --block X,Y,Z", function.getName().str());
    return {subgroups * xe_model::lanes_in_subgroup, 1, 1};
  }

  std::int64_t size_named(const std::string& name, std::string_view what) const {
    const std::int64_t size = job_.sizes.find(name).value_or(dynamic);
    if (size == dynamic) refuse("the IR does not give {}; add --shape {}=...", what, name);
    return size;
  }

  /// Results get random data too, since nothing tells them from inputs.
  tensor make_tensor(const std::string& name, mlir::MemRefType type, std::mt19937& random) {
    if (!type.getLayout().isIdentity())
      refuse("{} is a {}, and only row-major memrefs are modelled", name, text_of(type));
    const bool is_given = tensors.size() < job_.input_files.size();
    const auto file = is_given ? std::optional<npy_file>(job_.input_files[tensors.size()]) : std::nullopt;
    std::vector<std::int64_t> shape =
        file ? file->header().shape : std::vector(type.getShape().begin(), type.getShape().end());
    if (file && mlir::failed(mlir::verifyCompatibleShape(shape, type.getShape())))
      refuse("{}: its shape is {}, and {} is a {}", file->name(), format_shape(shape), name, text_of(type));
    for (std::int64_t& size : shape) {
      if (mlir::ShapedType::isDynamic(size))
        size = size_named(fmt::format("D{}", dynamic_count_++), "a size of " + name);
    }
    tensor made(name, number_type(type), shape);
    made.is_unsigned = type.getElementType().isUnsignedInteger();
    const element drawn = made.type.is_real()    ? element::f32
                          : made.type.bits() > 8 ? element::i32
                          : made.is_unsigned     ? element::u8
                                                 : element::i8;
    const array values =
        file ? file->as(drawn, [](const std::string& /*note*/) {}) : random_array(drawn, shape, random, kind_);
    for (std::int64_t position = 0; position < values.size(); ++position) {
      const lane value = made.type.is_real() ? lane_of(values.get(position)) : static_cast<lane>(values.get(position));
      made.contents.write(made.byte_of(position), made.type, &value, 1);
    }
    return made;
  }

  lane make_scalar(const std::string& name, std::size_t number, mlir::Type type, std::mt19937& random) {
    if (!type.isIntOrIndexOrFloat())
      refuse("{} is a {}, whose memory is not known; start the log at a pass that still has memrefs", name,
             text_of(type));
    mlir::Attribute constant;
    if (call_ && number < call_.getNumKernelOperands() &&
        mlir::matchPattern(call_.getKernelOperand(number), mlir::m_Constant(&constant)))
      return lane_of(constant);
    if (type.isIntOrIndex()) return number_type(type).narrowed(size_named(name, "the value of " + name));
    return number_type(type).narrowed(lane_of(std::normal_distribution()(random)));
  }

  /// A memref may have become a bare pointer, or the fields of its descriptor.
  std::vector<lane> arguments_for(mlir::FunctionOpInterface function, const stage_run& run) const {
    const bool is_expanded = function.getNumArguments() != scalars_.size();
    std::vector<lane> lanes;
    tensor* next = run.tensors.data();
    for (const auto& [number, scalar] : llvm::enumerate(scalars_)) {
      if (scalar) lanes.push_back(*scalar);
      if (scalar) continue;
      tensor& given = *next++;
      const auto rank = std::ssize(given.shape);
      std::vector<lane> view(memref_lanes::width(rank));
      memref_lanes(view.data(), rank).point_at(given.contents, 0);
      memref_lanes(view.data(), rank).make_dense(given.shape);
      const lane address = run.handlers.addresses->address_of(given.contents);
      if (is_expanded) view.front() = address, lanes.push_back(address);
      if (!is_expanded && !mlir::isa<mlir::MemRefType>(function.getArgumentTypes()[number])) view = {address};
      if (!is_expanded && view.size() > 1 &&
          mlir::cast<mlir::MemRefType>(function.getArgumentTypes()[number]).getRank() != rank)
        view.clear();
      llvm::append_range(lanes, view);
    }
    if (is_expanded && (lanes.size() != function.getNumArguments() ||
                        llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<mlir::ShapedType>)))
      refuse("the kernel's arguments have changed");
    return lanes;
  }

  const log_job& job_;
  input_kind kind_;
  mlir::gpu::LaunchFuncOp call_;  ///< Only while the first dump is read.
  gpu_model::launch shape_;
  std::vector<std::optional<lane>> scalars_;  ///< For each argument; nothing for a memref.
  int dynamic_count_ = 0;
};

}  // namespace pantile::detail::checking
