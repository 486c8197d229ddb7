/* Launches a package for any target from C, or from any language that can call it. Link libpantile-c.so, which needs no
 * LLVM.
 *
 * Functions that return an int give 0 when done, 2 when refused and 3 for a fault in pantile. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct pantile_module;

/* Loads a package file. One for Hopper goes into the calling thread's CUDA context, or into the primary one if it has
 * none; to use several GPUs, load it once with each one's context current. One for the AIE needs an NPU, XRT and
 * aiecc, which builds its design now unless the cache holds it. */
int pantile_load(const char* path, struct pantile_module** module);

/* Load an Xe package, for an in-order cl_command_queue, or for a ze_context_handle_t and a ze_device_handle_t. Its
 * tensors are then unified shared memory. With OpenCL a launch ignores `stream`; with Level Zero that is the
 * ze_command_list_handle_t to append to. */
int pantile_load_opencl(const char* path, void* queue, struct pantile_module** module);
int pantile_load_level_zero(const char* path, void* context, void* device, struct pantile_module** module);

/* Queues the program on `stream`, a cudaStream_t, and returns. `tensors` holds `count` device pointers, in the order
 * of the kernel function's parameters. Each is dense and row-major, unless the package was compiled with strides for
 * it. `extents` gives the dynamic sizes and strides, as "M=512", and may be null.
 * A pointer or a stream of another GPU is refused. A CPU or AIE package takes host pointers, ignores `stream`, and
 * has finished when this returns. A scalar is always a host pointer. With a dynamic size of 0, nothing is done. */
int pantile_launch(const struct pantile_module* module, const void* const* tensors, int count, const char* extents,
                   void* stream);

/* The module's launches must have finished. Null is allowed. */
void pantile_release(struct pantile_module* module);

/* Why the calling thread's last call failed. The text lasts until its next call. */
const char* pantile_last_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
