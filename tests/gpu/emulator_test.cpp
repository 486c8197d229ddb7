// Every Xe test relies on the emulator, so each of its rules is shown to fire, on code that breaks only that one.
#include <pantile/pantile.hpp>
#include <support/errors.hpp>

using namespace pantile;

namespace {

const std::string block_read = "_Z41intel_sub_group_2d_block_read_16b_8r16x1cPU3AS1viiiDv2_iPt";

/// Runs `body` in two subgroups, on `%p`, a tensor of 8 rows of 64 bytes.
void emulate(const std::string& body, const std::string& read = block_read) {
  detail::program contents;
  contents.name = "rule";
  contents.target = "xe-pvc";
  contents.extents = {{.name = "N", .size = 512}};
  contents.buffers = {{.name = "p", .role = detail::buffer_role::output, .type = element::u8, .dimensions = {0}}};
  contents.kernels = {{.name = "k", .buffers = {0}, .threads = 32}};
  contents.model = fmt::format(R"(
    declare void @{}(ptr addrspace(1), i32, i32, i32, <2 x i32>, ptr)
    declare void @_Z7barrierj(i32)
    declare i32 @_Z16get_sub_group_id()
    declare i32 @_Z22get_sub_group_local_id()
    define void @k(ptr addrspace(1) %p) {{
      %own = alloca [64 x i16]
      %lane = call i32 @_Z22get_sub_group_local_id()
      %subgroup = call i32 @_Z16get_sub_group_id()
      {}
      ret void
    }})",
                               read, body);
  array memory(element::u8, {512});
  xe::emulate(package(contents), {}, {memory});
}

std::string read_block(int offset, std::string_view width, int height, int pitch, int x) {
  return fmt::format(
      "%q = getelementptr i8, ptr addrspace(1) %p, i32 {}\n"
      "call void @{}(ptr addrspace(1) %q, i32 {}, i32 {}, i32 {}, <2 x i32> <i32 {}, i32 0>, ptr %own)\n",
      offset, block_read, width, height, pitch, x);
}

std::string only_when_zero(std::string_view id, std::string_view code) {
  return fmt::format(
      "%c = icmp eq i32 {}, 0\nbr i1 %c, label %yes, label %after\nyes:\n{}\nbr label %after\nafter:", id, code);
}

}  // namespace

TEST_CASE("the emulator enforces the hardware's rules", "[emulator]") {
  CHECK_NOTHROW(emulate(read_block(0, "64", 8, 64, 2)));
  const auto check = [](const std::string& text, const std::string& body) {
    support::check_fault(text, [&] { emulate(body); });
  };
  check("16 bytes past a multiple of 64", read_block(16, "64", 4, 64, 0));
  check("the width is 32 bytes", read_block(0, "32", 8, 64, 0));
  check("the height is 0", read_block(0, "64", 0, 64, 0));
  check("the pitch is 72 bytes", read_block(0, "64", 4, 72, 0));
  check("the x offset is 1", read_block(0, "64", 8, 64, 1));
  check("reaches outside its tensor", read_block(0, "64", 9, 64, 0));
  check("passed different arguments", read_block(0, "%lane", 8, 64, 0));
  check("part ways", only_when_zero("%lane", read_block(0, "64", 8, 64, 0)));
  check("1 of 2 subgroups reached a barrier", only_when_zero("%subgroup", "call void @_Z7barrierj(i32 1)"));
  check("outside every tensor", "%q = getelementptr i8, ptr addrspace(1) %p, i32 512\nstore i8 0, ptr addrspace(1) %q");
  check("no multiple of 4",
        "%q = getelementptr i8, ptr addrspace(1) %p, i32 2\nstore i32 0, ptr addrspace(1) %q, align 4");
  support::check_fault("which the hardware does not have",
                       [] { emulate("", "_Z41intel_sub_group_2d_block_read_16b_8r32x1cPU3AS1viiiDv2_iPt"); });
}
