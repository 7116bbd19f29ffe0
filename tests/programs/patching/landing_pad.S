// catch_all(n) calls may_throw(n) and gives -1 if that throws. Its landing pad is its fourth byte.
// catch_after_return is the same, with the landing pad right after its `ret`.
#include "functions.inc"

.macro catches_everything name
  .pushsection .gcc_except_table, "a"
.L\name\()_table:
  .byte 0xff, 0x9b
  .uleb128 4f - 1f
1:.byte 0x01
  .uleb128 3f - 2f
2:.uleb128 .L\name\()_call - \name, 5, .L\name\()_pad - \name, 1
3:.byte 1, 0
  .p2align 2
  .long 0
4:.popsection
  .cfi_personality 0x9b, .Lpersonality
  .cfi_lsda 0x1b, .L\name\()_table
.endm

.macro swallow_exception
  mov %rax, %rdi
  call __cxa_begin_catch@PLT
  call __cxa_end_catch@PLT
  mov $-1, %rax
.endm

function catch_all
  catches_everything catch_all
  save %rbx
  jmp .Lcatch_all_call
.Lcatch_all_pad:
  swallow_exception
  jmp 1f
.Lcatch_all_call:
  call may_throw
1:restore %rbx
  ret
end catch_all

function catch_after_return
  catches_everything catch_after_return
  save %rbx
.Lcatch_after_return_call:
  call may_throw
  .cfi_remember_state
  restore %rbx
  ret
  .cfi_restore_state
.Lcatch_after_return_pad:
  swallow_exception
  restore %rbx
  ret
end catch_after_return

.data
.p2align 3
.Lpersonality:
  .quad __gxx_personality_v0
