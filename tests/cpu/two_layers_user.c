/* Calls the object that two_layers.mlir compiles to, and prints the statuses and how many results are wrong. */
#include <stdio.h>

#include "layers.h"

enum { rows = 9001 };
static float x[rows][2], y[rows][2];

int main(void) {
  int wrong = 0;
  for (int row = 0; row < rows; ++row) {
    x[row][0] = (float)(row % 101 - 50);
    x[row][1] = (float)(7 - row % 13);
    y[row][0] = y[row][1] = 0.5f;
  }
  const int status = pantile_layers(x[0], y[0], rows);
  for (int row = 0; row < rows; ++row)
    wrong += y[row][0] != -5 * x[row][0] - 18 * x[row][1] || y[row][1] != 12 * x[row][0] + 19 * x[row][1];
  printf("status %d, %d wrong, then %d %d %d\n", status, wrong, pantile_layers(0, 0, 0), pantile_layers(x[0], y[0], -1),
         pantile_layers(0, y[0], 1));
  return 0;
}
