// Short instructions, a loop and a call, so that a tracepoint on any of them moves its neighbours.
// crowded(n) is 2 * (n + ... + 1) + 1.
  .text
  .globl crowded, one_byte, loop_start, the_call, after_call
  .type crowded, @function
crowded:
  .cfi_startproc
  endbr64
one_byte:
  push %rbx
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbx, -16
  xor %ebx, %ebx
  mov %edi, %ecx
loop_start:
  add %ecx, %ebx
  dec %ecx
  jnz loop_start
  mov %ebx, %edi
  nop
the_call:
  call twice
after_call:
  inc %eax
  pop %rbx
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size crowded, . - crowded

  .p2align 4
  .type twice, @function
twice:
  .cfi_startproc
  lea (%rdi,%rdi), %eax
  ret
  .cfi_endproc
  .size twice, . - twice

  .section .note.GNU-stack, "", @progbits
