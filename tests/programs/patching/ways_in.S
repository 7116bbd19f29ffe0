// Functions whose first five bytes are entered from elsewhere, or are not all theirs. For call_each.c.
#include "functions.inc"

function loop_into_window
  xor %eax, %eax
1:add %rdi, %rax
  dec %rdi
  jnz 1b
  ret
end loop_into_window

function loop_to_start
1:dec %rdi
  jnz 1b
  lea 7(%rdi), %rax
  ret
end loop_to_start

function distant_loop_to_start
1:sub $1, %rdi
  .rept 50
  lea 1(%rdi), %rax
  .endr
  jnz 1b
  ret
end distant_loop_to_start

function cold_loop_to_start
.Lcold_loop:
  cmp $1, %rdi
  jne cold_loop_to_start.cold
  lea 7(%rdi), %rax
  ret
end cold_loop_to_start
cold_part cold_loop_to_start
  dec %rdi
  jmp .Lcold_loop
end_cold_part cold_loop_to_start

function entered
  xor %esi, %esi
.Lentered_plus_2:
  lea (%rdi,%rsi), %rax
  ret
end entered

function jumps_in
  mov $7, %esi
  jmp .Lentered_plus_2
end jumps_in

function calls_in
  save %rbx
  mov $8, %esi
  call .Lentered_plus_2
  restore %rbx
  ret
end calls_in

function entered_by_pointer
  xor %esi, %esi
.Lpointed_to:
  lea (%rdi,%rsi), %rax
  ret
end entered_by_pointer

function jumps_in_by_pointer
  mov $9, %esi
  lea .Lpointed_to(%rip), %rax
  jmp *%rax
end jumps_in_by_pointer

function entered_from_cold
  xor %eax, %eax
.Lfrom_cold:
  test $1, %dil
  jnz entered_from_cold.cold
  add %rdi, %rax
  ret
end entered_from_cold
cold_part entered_from_cold
  inc %rdi
  mov $1000, %eax
  jmp .Lfrom_cold
end_cold_part entered_from_cold

// Both run their second instruction once for each trailing zero bit of the argument, and once more.
function entered_from_offset_table
  xor %eax, %eax
.Loffset_again:
  inc %eax
  mov %edi, %ecx
  shr %edi
  and $1, %ecx
  lea .Loffsets(%rip), %rdx
  movslq (%rdx,%rcx,4), %rcx
  add %rdx, %rcx
  jmp *%rcx
.Loffset_done:
  ret
end entered_from_offset_table

function entered_from_address_table
  xor %eax, %eax
.Laddress_again:
  inc %eax
  mov %edi, %ecx
  shr %edi
  and $1, %ecx
  lea .Laddresses(%rip), %rdx
  jmp *(%rdx,%rcx,8)
.Laddress_done:
  ret
end entered_from_address_table

function tiny_first
  mov %edi, %eax
  ret
end tiny_first
packed_function tiny_second
  mov %edi, %eax
  ret
end tiny_second
packed_function tiny_third
  mov %edi, %eax
  ret
end tiny_third
packed_function only_ret_first
  ret
end only_ret_first
packed_function only_ret_second
  ret
end only_ret_second
packed_function calls_only_rets
  lea 5(%rdi), %rax
  call only_ret_first
  call only_ret_second
  call only_ret_second
  ret
end calls_only_rets

// The no-ops between these two look like padding, but they run.
function falls_through
  inc %edi
end falls_through
  .nops 7
packed_function fallen_into
  mov %edi, %eax
  ret
end fallen_into

function six_bytes
  mov %edi, %eax
  add $1, %eax  // line: middle
  ret
end six_bytes
packed_function after_six_bytes
  lea 2(%rdi), %rax
  ret
end after_six_bytes

function reads_data_after_its_end
  mov .Lconstant(%rip), %rax
  test $1, %dil
  jz 1f
  add %rdi, %rax
1:ret
end reads_data_after_its_end
.Lconstant:
  .quad 0x1122334455667788

.section .rodata
.p2align 2
.Loffsets:
  .long .Loffset_again - .Loffsets, .Loffset_done - .Loffsets

.section .data.rel.ro, "aw"
.p2align 3
.Laddresses:
  .quad .Laddress_again, .Laddress_done
