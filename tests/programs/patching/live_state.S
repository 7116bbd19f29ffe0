// Callers that rely on more than the ABI promises. Each returns a digest of that state. For call_each.c.
#include "functions.inc"

#define ALL_BUT_RDI rax, rcx, rdx, rbx, rbp, rsi, r8, r9, r10, r11, r12, r13, r14, r15
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

.macro digest value
  imul $1000003, %rax, %rax
  add \value, %rax
.endm

function changes_nothing
  xchg %rsi, %rdx
  xchg %rsi, %rdx
  ret
end changes_nothing

function keeps_registers
  .irp register, rbx, rbp, r12, r13, r14, r15
  save %\register
  .endr
  .set .Lfactor, 0x1234567
  .irp register, ALL_BUT_RDI
  imul $.Lfactor, %rdi, %\register
  ror $7, %\register
  .set .Lfactor, .Lfactor + 0x10203
  .endr
  call changes_nothing
  .irp register, ALL_BUT_RDI, rdi
  digest %\register
  .endr
  .irp register, r15, r14, r13, r12, rbp, rbx
  restore %\register
  .endr
  ret
end keeps_registers

// Carry, parity, adjust, zero, sign, direction and overflow.
#define FLAGS 0xcd5

function keeps_flags
  imul $0x9e3, %edi, %eax
  and $FLAGS, %eax
  save %rax
  popfq
  .cfi_adjust_cfa_offset -8
  call changes_nothing
  pushfq
  .cfi_adjust_cfa_offset 8
  restore %rax
  cld
  and $FLAGS, %eax
  ret
end keeps_flags

function conditional_tail_call
  cmp $50, %rdi
  jne reads_callers_flags
  mov $7, %eax
  ret
end conditional_tail_call

function reads_callers_flags
  setg %al
  movzbl %al, %eax
  adc $10, %eax
  ret
end reads_callers_flags

function keeps_vectors
  .irp number, VECTORS
  vmovdqu .Lpattern + 32 * \number(%rip), %ymm\number
  .endr
  call changes_nothing
  lea .Lcopy(%rip), %rsi
  .irp number, VECTORS
  vmovdqu %ymm\number, 32 * \number(%rsi)
  .endr
  vzeroupper
  xor %eax, %eax
  mov $64, %ecx
1:digest "-8(%rsi,%rcx,8)"
  loop 1b
  ret
end keeps_vectors

// The x87 stack is full, so one more load would overflow it.
function keeps_x87
  fnclex
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  fildll .Lpattern + 8 * \number(%rip)
  .endr
  call changes_nothing
  xor %eax, %eax
  fnstsw %ax
  .rept 8
  fistpll .Lcopy(%rip)
  digest .Lcopy(%rip)
  .endr
  ret
end keeps_x87

// Odd calls unmask every floating-point exception and round towards zero. Even ones only clear the flags.
function keeps_mxcsr
  mov $0x1f80, %eax
  mov $0x6000, %ecx
  test $1, %dil
  cmovnz %ecx, %eax
  mov %eax, .Lcopy(%rip)
  ldmxcsr .Lcopy(%rip)
  call changes_nothing
  stmxcsr .Lcopy(%rip)
  mov .Lcopy(%rip), %eax
  movl $0x1f80, .Lcopy(%rip)
  ldmxcsr .Lcopy(%rip)
  ret
end keeps_mxcsr

function keeps_red_zone
  mov $-16, %rcx
1:lea (%rdi,%rcx,4), %rax
  mov %rax, (%rsp,%rcx,8)
  inc %rcx
  jnz 1b
  mov $-16, %rcx  // line: red zone is full
2:digest "(%rsp,%rcx,8)"
  inc %rcx
  jnz 2b
  ret
end keeps_red_zone

.data
.Lpattern:
  .set .Lword, 0x0123456789abcdef
  .rept 64
  .quad .Lword
  .set .Lword, .Lword + 0x0001020304050607
  .endr
.Lcopy:
  .zero 512
.globl some_text
.type some_text, @object
some_text:
  .asciz "a string that is longer than two vector registers, to be copied by a probe"
.size some_text, . - some_text
