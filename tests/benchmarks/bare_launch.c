/* Launches from a loop in C, for python_call.py to compare a call from Python with. It passes the functions in, so that
 * this links nothing. Each loop returns the first status that is not 0. */
#include <stddef.h>

typedef int (*driver_launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                             void**);
typedef int (*package_launch)(const void*, const void* const*, int, const char*, void*);

/* cuLaunchKernel, of a kernel with one thread and no parameter. */
int repeat_driver_launch(driver_launch launch, void* kernel, int count) {
  int status = 0;
  while (status == 0 && count-- > 0) status = launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
  return status;
}

/* pantile_launch, of a package with no dynamic extent. */
int repeat_package_launch(package_launch launch, const void* module, const void* const* tensors, int tensor_count,
                          int count) {
  int status = 0;
  while (status == 0 && count-- > 0) status = launch(module, tensors, tensor_count, NULL, NULL);
  return status;
}
