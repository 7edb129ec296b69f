// Prints how many 8-bit multiply-adds a second one core with AVX-512 VNNI can do, at best.
#include <stdio.h>
#include <time.h>

#define STEP(n) "vpdpbusd %%zmm14, %%zmm15, %%zmm" #n "\n"

int main(void) {
  const long turns = 100000000;
  clock_t start = clock();
  for (long turn = 0; turn < turns; turn++)
    __asm__ volatile(STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9)
                     STEP(10) STEP(11) ::: "memory");
  printf("%g\n", 12.0 * 64 * turns * CLOCKS_PER_SEC / (clock() - start));
}
