#include "functions.inc"

// restartable_add(rseq_cs, counter, must_abort) adds 1 to the counter and gives 1, or gives 0 if the kernel
// aborted it. With must_abort it spins in the section, which only an abort can end.
function restartable_add
  lea .Ldescriptor(%rip), %rax
  mov %rax, (%rdi)
.Lstart:
  mov (%rsi), %rax
  inc %rax  // line: inside
1:test %edx, %edx
  jnz 1b
  mov $1, %ecx
  xchg %rax, %rcx
  mov %rcx, (%rsi)
.Lcommitted:
  ret
  // The kernel checks this signature before it goes on at the next byte.
  .byte 0x0f, 0xb9, 0x3d
  .long 0x53053053
.Laborted:
  xor %eax, %eax
  ret
end restartable_add

.section __rseq_cs, "aw"
.p2align 5
.Ldescriptor:
  .long 0, 0
  .quad .Lstart, .Lcommitted - .Lstart, .Laborted
