// Makes, fills and removes a file in the current folder, over and over.
#include <fcntl.h>
#include <sys/stat.h>

#include "profile/spin.h"

int main(void) {
  FOR_CPU_TIME(3000) {
    struct stat status;
    const int file = open("scratch", O_RDWR | O_CREAT, 0600);
    for (int count = 0; count < 20; count++) REQUIRE(write(file, "x", 1) == 1 && fstat(file, &status) == 0);
    REQUIRE(close(file) == 0 && unlink("scratch") == 0);
  }
}
