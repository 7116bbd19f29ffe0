// Functions that fault within their first five bytes. Each takes (pointer, number).
#include "functions.inc"

function load_first
  mov (%rdi), %eax
  add %esi, %eax
  add $1, %eax
  ret
end load_first

function load_second
  inc %esi
  add (%rdi), %esi
  mov %esi, %eax
  ret
end load_second

function load_after_push
  save %rbx
  mov (%rdi), %ebx
  lea 1(%rbx,%rsi), %eax
  restore %rbx
  ret
end load_after_push

function call_through
  save %rbx
  nop
  nop
  call *8(%rdi)
  restore %rbx
  ret
end call_through

function divide_by_zero
  xor %ecx, %ecx
  div %ecx
  mov %esi, %eax
  ret
end divide_by_zero

function illegal
  mov %esi, %eax
  ud2
  inc %eax
  ret
end illegal

function breakpoint
  mov %esi, %eax
  int3
  inc %eax
  ret
end breakpoint
