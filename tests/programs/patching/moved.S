// Functions that start with an instruction that is hard to move. For call_each.c.
#include "functions.inc"

function starts_with_endbr
  endbr64
  lea 1(%rdi), %rax
  ret
end starts_with_endbr

function rip_load
  mov .Lvalue(%rip), %rax
  add %rdi, %rax
  ret
end rip_load

// The immediate comes after the displacement.
function rip_store_immediate
  addq $0x12345, .Lvalue(%rip)
  mov .Lvalue(%rip), %rax
  ret
end rip_store_immediate

function rip_address
  lea .Lvalue(%rip), %rax
  add (%rax), %rdi
  mov %rdi, %rax
  ret
end rip_address

function rip_vector
  pshufd $0x4e, .Lvalue(%rip), %xmm0
  movq %xmm0, %rax
  ret
end rip_vector

function rip_locked
  lock xadd %rdi, .Lvalue(%rip)
  mov %rdi, %rax
  ret
end rip_locked

function rip_push
  push .Lvalue(%rip)
  .cfi_adjust_cfa_offset 8
  pop %rax
  .cfi_adjust_cfa_offset -8
  ret
end rip_push

function rip_jump
  jmp *.Lpointer_to_double(%rip)
end rip_jump

function rip_call
  call *.Lpointer_to_return_address(%rip)
  ret
end rip_call

function short_branch
  cmp $50, %edi
  jg 1f
  neg %rdi
1:mov %rdi, %rax
  ret
end short_branch

function short_jump
  jmp 1f
  ud2
1:lea 3(%rdi), %rax
  ret
end short_jump

function branch_if_rcx_zero
  lea -1(%rdi), %ecx
  jrcxz 1f
  lea 100(%rdi), %rax
  ret
1:mov $-1, %rax
  ret
end branch_if_rcx_zero

function loop_instruction
  mov %edi, %ecx
  loop 1f
  mov $-1, %rcx
1:mov %rcx, %rax
  ret
end loop_instruction

function direct_call
  call own_return_address
  ret
end direct_call

function call_to_next_instruction
  call 1f
  .cfi_adjust_cfa_offset 8
1:pop %rax
  .cfi_adjust_cfa_offset -8
  lea 1b(%rip), %rcx
  sub %rcx, %rax
  ret
end call_to_next_instruction

// The call returns to the fourth byte.
function register_call
  save %rbx
  call *%rsi
  restore %rbx
  ret
end register_call

// The operand is relative to rsp as it was before the call's push.
function stack_call
  save %rsi
  call *(%rsp)
  restore %rsi
  ret
end stack_call

function calls_with_pointer
  save %rbx
  lea own_return_address(%rip), %rsi
  call register_call
  mov %rax, %rbx
  lea own_return_address(%rip), %rsi
  call stack_call
  imul %rbx, %rax
  restore %rbx
  ret
end calls_with_pointer

// The kernel leaves the next instruction's address in rcx. The call reads from a descriptor that is not open.
function system_call
  xor %eax, %eax
  syscall
  lea system_call(%rip), %rdx
  sub %rdx, %rcx
  add %rcx, %rax
  ret
end system_call

function calls_system_call
  add $100000, %edi
  call system_call
  ret
end calls_system_call

function repeated_string
  rep stosb
  mov %rcx, %rax
  rep ret
end repeated_string

function pops_its_argument
  mov 8(%rsp), %rax
  ret $8
end pops_its_argument

function calls_odd_returns
  save %rdi
  mov %edi, %ecx
  lea .Lbuffer(%rip), %rdi
  call repeated_string
  call pops_its_argument
  .cfi_adjust_cfa_offset -8
  ret
end calls_odd_returns

function double_it
  lea (%rdi,%rdi), %rax
  ret
end double_it

// As a distance from this function, so that it is the same in every run.
function own_return_address
  mov (%rsp), %rax
  lea own_return_address(%rip), %rcx
  sub %rcx, %rax
  ret
end own_return_address

.data
.p2align 4
.Lvalue:
  .quad 42, 43
.Lpointer_to_double:
  .quad double_it
.Lpointer_to_return_address:
  .quad own_return_address
.Lbuffer:
  .zero 100
