// Each passes its argument, plus 1000, to `finish` or to `library_finish`.
#include "functions.inc"

function direct
  add $1000, %rdi
  jmp finish
end direct

// Only for odd arguments. It returns even ones itself, negated.
function conditional
  mov %rdi, %rax
  neg %rax
  add $1000, %rdi
  test $1, %dil
  jnz finish
  ret
end conditional

function through_plt
  add $1000, %rdi
  jmp library_finish@PLT
end through_plt

function through_got
  add $1000, %rdi
  jmp *library_finish@GOTPCREL(%rip)
end through_got

function through_register
  add $1000, %rdi
  mov .Lfinish(%rip), %rax
  jmp *%rax
end through_register

function through_table
  add $1000, %rdi
  lea .Lfinish(%rip), %rax
  mov %edi, %ecx
  and $1, %ecx
  jmp *(%rax,%rcx,8)
end through_table

function chain_start
  add $400, %rdi
  jmp chain_middle
end chain_start

function chain_middle
  add $600, %rdi
  lea chain_end(%rip), %rax
  jmp *%rax
end chain_middle

function chain_end
  jmp library_finish@PLT
end chain_end

function is_even
  mov $1, %eax
  sub $1, %rdi
  jae is_odd
  ret
end is_even

function is_odd
  mov $0, %eax
  sub $1, %rdi
  jae is_even
  ret
end is_odd

.data
.p2align 3
.Lfinish:
  .quad finish, library_finish
