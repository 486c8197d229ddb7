// Reads and allocates PyTorch's tensors with no Python code in between, which halves the cost of a call. It needs the
// table of C functions that DLPack 1.3 calls the exchange API. Without that, a call takes python/pantile/_tensors.py.
#pragma once

#include "tensors.hpp"

namespace bindings {

/// DLPackExchangeAPI of dlpack.h. Each function returns 0, or sets a Python exception.
struct exchange_api {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_api;
  std::array<const void*, 3> owning_functions;
  int (*describe)(void* object, nb::dlpack::dltensor* layout);  ///< It may be null.
  int (*current_stream)(int device_type, std::int32_t device, void** stream);
};

class pytorch {
 public:
  /// Null until the caller has imported a PyTorch that has the table. The GIL guards it, and it is never destroyed,
  /// since it would outlive the interpreter.
  static const pytorch* find() {
    static const pytorch* found = nullptr;
    if (found != nullptr) return found;
    const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    // A module that is still being imported lacks some of these.
    if (!torch || !nb::hasattr(torch, "nn") || !nb::hasattr(torch, "empty_strided")) return nullptr;
    const nb::object table = nb::getattr(torch.attr("Tensor"), "__dlpack_c_exchange_api__", nb::none());
    constexpr const char* name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(table.ptr(), name) == 0) return nullptr;
    const auto* api = static_cast<const exchange_api*>(PyCapsule_GetPointer(table.ptr(), name));
    if (api->major_version == 1 && api->describe != nullptr) found = new pytorch(torch, *api);
    return found;
  }

  /// A subclass may keep its values elsewhere, and a pending negation is not in the tensor's memory.
  [[nodiscard]] bool is_plain(nb::handle object) const {
    return (object.type().is(tensor_type_) || object.type().is(parameter_type_)) && is_negated_(object).is(Py_False);
  }

  /// The caller keeps `object` alive.
  [[nodiscard]] tensor describe(nb::handle object) const {
    nb::dlpack::dltensor layout;
    if (api_.describe(object.ptr(), &layout) != 0) throw nb::python_error();
    return tensor(layout);
  }

  /// Null for a device that has no streams.
  [[nodiscard]] void* current_stream(const tensor& on) const {
    void* stream = nullptr;
    if (api_.current_stream(on.device_type(), on.device_id(), &stream) != 0) throw nb::python_error();
    return stream;
  }

  /// A dense tensor on the device of `like`. Of PyTorch's ways to make one, `empty_strided` is the quickest.
  [[nodiscard]] nb::object empty(nb::handle like, element type, const std::vector<std::int64_t>& shape) const {
    nb::list sizes;
    nb::list strides;
    std::uint64_t stride = 1;
    for (const std::int64_t size : shape) sizes.append(size);
    for (auto size = shape.rbegin(); size != shape.rend(); stride *= std::max<std::int64_t>(*size++, 1))
      strides.append(stride);
    strides.reverse();
    const nb::object device = nb::getattr(like, keywords_[1]);
    const std::array arguments{sizes.ptr(), strides.ptr(), dtypes_.at(type).ptr(), device.ptr()};
    PyObject* made = PyObject_Vectorcall(empty_strided_.ptr(), arguments.data(), 2, keywords_.ptr());
    if (made == nullptr) throw nb::python_error();
    return nb::steal(made);
  }

 private:
  pytorch(nb::handle torch, const exchange_api& api)
      : api_(api),
        tensor_type_(torch.attr("Tensor")),
        parameter_type_(torch.attr("nn").attr("Parameter")),
        is_negated_(tensor_type_.attr("is_neg")),
        empty_strided_(torch.attr("empty_strided")),
        keywords_(nb::make_tuple(nb::steal(PyUnicode_InternFromString("dtype")),
                                 nb::steal(PyUnicode_InternFromString("device")))) {
    const auto names = nb::borrow<nb::dict>(nb::module_::import_("pantile._tensors").attr("DTYPE_NAMES"));
    for (const auto& row : pantile::detail::element_table) {
      const nb::str ours(row.name.data(), row.name.size());
      if (names.contains(ours)) dtypes_.emplace(row.type, nb::getattr(torch, names[ours]));
    }
  }

  exchange_api api_;
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_negated_;
  nb::object empty_strided_;
  nb::tuple keywords_;
  std::map<element, nb::object> dtypes_;
};

}  // namespace bindings
