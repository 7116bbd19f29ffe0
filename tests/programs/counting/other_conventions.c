// Arguments that are not where the System V ABI puts them.
__attribute__((ms_abi)) long windows(long first, long second) { return first * 10 + second; }

long wide(long one, long two, long three, long four, long five, __int128 six, long seven) {
  return (long)six + seven;
}

int main(void) { return windows(1, 2) + wide(1, 2, 3, 4, 5, 6, 7) != 25; }
