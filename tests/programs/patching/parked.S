// Functions in which a thread can be held within the first five bytes.
#include "functions.inc"

// load_second(number, pointer) gives number + 1 + *pointer.
function load_second
  inc %edi
  add (%rsi), %edi
  mov %edi, %eax
  ret
end load_second

function raw_read
  xor %eax, %eax
  syscall
  ret
end raw_read

function call_back
  save %rbx
  call *%rdi
  restore %rbx
  ret
end call_back
