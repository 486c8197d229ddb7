/* Launches a package from inside a team of OpenMP threads and then from outside it, and counts the process's threads.
 */
#include <pantile/c_interface.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* The folder has a link for each thread, and two more. */
static int count_threads(void) {
  struct stat folder;
  return stat("/proc/self/task", &folder) == 0 ? (int)folder.st_nlink - 2 : -1;
}

static void launch(const struct pantile_module* module) {
  enum { count = 512 * 512 };
  float* memory = calloc(2 * count, sizeof *memory);
  const void* tensors[] = {memory, memory + count};
  if (pantile_launch(module, tensors, 2, NULL, NULL) != 0 || memory[2 * count - 1] != 1.0f / 512) exit(1);
  free(memory);
}

int main(void) {
  struct pantile_module* module;
  if (pantile_load("softmax.pantile", &module) != 0) return 1;
#pragma omp parallel num_threads(2)
  launch(module);
  const int before = count_threads();
  launch(module);
  printf("%d threads after the team's launches, and %d after one from outside it\n", before, count_threads());
  return 0;
}
