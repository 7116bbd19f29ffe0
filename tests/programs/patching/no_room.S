// Sites that only a trap can enter, and their neighbours.
#include "functions.inc"

// Keeps padding out of a short jump's reach. As data, it cannot be moved to make room.
.macro wall
  .fill 160, 1, 0x06
.endm

function plus_one
  lea 1(%rdi), %rax
  ret
end plus_one

// The odd numbers leave by an exit that has room, the even ones by one that has none.
function cramped_exit
  mov %rdi, %rax
  test $1, %edi
  jz 1f
  add $1000, %rax
  ret
1:call plus_one
  ret // line: cramped
end cramped_exit
  wall

packed_function cramped_entry
  mov %edi, %eax
  ret
end cramped_entry
  wall

function jumps_to_cramped
  add $1000, %rdi
  jmp cramped_exit
end jumps_to_cramped

function calls_all
  save %rbx
  mov %rdi, %rbx
  call jumps_to_cramped
  mov %rax, %rdi
  call cramped_entry
  add %rbx, %rax
  restore %rbx
  ret
end calls_all
