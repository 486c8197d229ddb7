// pantile._native: packages and their launches. It links no LLVM; the Python half compiles by running `pantile`.
// python/pantile/_native.pyi describes what is defined here.
#include <pantile/core/settings.hpp>
#include <pantile/runtime/package_file.hpp>

#include <nanobind/stl/filesystem.h>

#include "launcher.hpp"

namespace {

namespace nb = nanobind;
using pantile::package;

/// Paths, and so messages, need not be UTF-8.
nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(bytes.data(), bytes.size()));
}

nb::list arguments_of(const package& compiled) {
  nb::list all;
  for (const package::argument& each : compiled.arguments()) {
    nb::list dimensions;
    for (const std::string& name : each.dimensions) dimensions.append(text_of(name));
    const char* role = each.is_scalar ? "scalar" : each.is_updated ? "inout" : each.is_output ? "out" : "in";
    all.append(nb::make_tuple(text_of(each.name), role, text_of(name_of(each.type)), dimensions));
  }
  return all;
}

nb::list extents_of(const package& compiled) {
  const auto& extents = compiled.detail_contents().extents;
  nb::list all;
  for (const pantile::detail::extent_info& each : extents) {
    nb::list terms;
    if (each.base >= 0) terms.append(nb::make_tuple(text_of(extents[each.base].name), each.scale));
    for (const auto& [other, factor] : each.others) terms.append(nb::make_tuple(text_of(extents[other].name), factor));
    const nb::object size = each.size == pantile::dynamic ? nb::none() : nb::cast(each.size);
    all.append(nb::make_tuple(text_of(each.name), size, terms, each.offset, each.divisor));
  }
  return all;
}

void call(bindings::launcher& kernel, const nb::list& given, std::size_t input_count, nb::handle allocate,
          const nb::tuple& handles, nb::handle run_model) {
  const auto handle = [&](int position) { return std::bit_cast<void*>(nb::cast<std::uintptr_t>(handles[position])); };
  kernel.call(given, input_count, allocate, {handle(0), handle(1), handle(2)}, run_model);
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const pantile::error& problem) {
    const char* kind = problem.why() == pantile::error::cause::refused ? "Error" : "InternalError";
    PyErr_SetObject(nb::module_::import_("pantile._errors").attr(kind).ptr(), text_of(problem.what()).ptr());
  }
}

}  // namespace

NB_MODULE(_native, bound) {
  using namespace nb::literals;
  using path = std::filesystem::path;
  using unlocked = nb::call_guard<nb::gil_scoped_release>;
  // PyTorch's registry of operators keeps kernels until after the interpreter has gone.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  bound.attr("version") = PANTILE_VERSION;
  bound.def("cache_folder", [] { return text_of(pantile::detail::cache_folder()); });
  bound.def("load_package", &pantile::load_package, unlocked());

  nb::class_<package>(bound, "Package")
      .def("name", [](const package& compiled) { return text_of(compiled.name()); })
      .def("target", [](const package& compiled) { return text_of(compiled.target()); })
      .def("arguments", arguments_of)
      .def("extents", extents_of)
      .def("save", [](const package& compiled, const path& file) { save_package(file, compiled); }, unlocked());

  nb::class_<bindings::launcher>(bound, "Launcher")
      .def(nb::init<const package&, nb::object>(), "package"_a, "recompile"_a.none())
      .def("call", call, "given"_a, "input_count"_a, "allocate"_a.none(), "handles"_a, "run_model"_a.none())
      .def("call_on_pytorch", &bindings::launcher::call_on_pytorch, "inputs"_a, "out"_a.none());
}
