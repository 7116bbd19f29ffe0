// One small function for each hazard. Each that is run takes a number and returns one.

.macro function name
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
.endm

.macro local_function name
  .type \name, @function
\name:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

.macro end_padded name
  end \name
  .nops 11
.endm

// Keeps padding out of a short jump's reach. As data, it cannot be moved to make room.
.macro wall
  .fill 160, 1, 0x06
.endm

.text

function loop_into_window
  xor %eax, %eax
1:add %rdi, %rax
  dec %rdi
  jg 1b
  ret
end_padded loop_into_window

function loop_at_entry
  dec %rdi
  jg loop_at_entry
  lea 7(%rdi), %rax
  ret
end_padded loop_at_entry

function long_loop_at_entry
0:sub $1, %rdi
  lea 1(%rdi), %rax
  lea 2(%rax), %rax
  {disp32} jg 0b
  ret
end_padded long_loop_at_entry

function entered_from_afar
  xor %esi, %esi
.Linside:
  lea 3(%rdi,%rsi), %rax
  ret
end_padded entered_from_afar

function with_endbr
  endbr64
  lea 1(%rdi), %rax
  add %rax, %rax
  ret
end_padded with_endbr

function loop_after_endbr
  endbr64
1:dec %rdi
  jg 1b
  mov %rdi, %rax
  ret
end_padded loop_after_endbr

function rip_relative
  mov five(%rip), %rsi
  lea five(%rip), %rax
  mov (%rax), %rax
  imul $3, five(%rip), %rdx
  movq %rdi, scratch(%rip)
  addq $9, scratch(%rip)
  movq scratch(%rip), %xmm0
  movq %xmm0, %rcx
  push five(%rip)
  .byte 0x49, 0x03, 0x05  // add with a REX.B bit that means nothing here
  .long five - . - 4
  pop %rdi
  add %rdi, %rax
  add %rsi, %rax
  add %rdx, %rax
  add %rcx, %rax
  ret
end_padded rip_relative

function counted_jumps
  mov %edi, %ecx
  xor %eax, %eax
  jrcxz 2f
1:add %rcx, %rax
  loop 1b
2:ret
end_padded counted_jumps

// Returns its argument plus the distance of its return address from `calls`.
local_function callee
  mov (%rsp), %rax
  lea calls(%rip), %rdx
  sub %rdx, %rax
  add %rax, %rdi
  mov %rdi, %rax
  ret
end_padded callee

function calls
  push %rbp
  .cfi_adjust_cfa_offset 8
  call callee
  lea callee(%rip), %rsi
  call *%rsi
  call *callee_pointer(%rip)
  push %rsi
  .cfi_adjust_cfa_offset 8
  mov %rsp, %rbp
  call *(%rsp)
  call *(%rbp)
  mov %rsi, -8(%rsp)
  call *-8(%rsp)
  mov %rsi, -16(%rsp)
  call *-16(%rsp)
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rbp
  .cfi_adjust_cfa_offset -8
  ret
end_padded calls

function live_flags_and_red_zone
  mov %rdi, -8(%rsp)
  mov %rdi, -128(%rsp)
  mov $0x1234, %eax
  mov $77, %edx
  mov $5, %r8d
  xor %ecx, %ecx
  cmp $2, %rdi
  shl %cl, %rdx
  inc %rdx
  mov $1, %al
  cmovb %rdx, %r8
  adc five(%rip), %rax
  bsf %rcx, %rdx
  add -8(%rsp), %rax
  add -128(%rsp), %rax
  add %r8, %rax
  add %rdx, %rax
  ret
end_padded live_flags_and_red_zone

function tail_calls
  cmp $1, %rdi
  jb with_endbr
  {disp32} je loop_into_window
  cmp $3, %rdi
  jb 1f
  je 2f
  jmp counted_jumps
1:jmp *leaf_pointer(%rip)
2:lea with_endbr(%rip), %rax
  jmp *%rax
end_padded tail_calls

function relative_switch
  and $3, %edi
  lea .Lrelative(%rip), %rdx
  movslq (%rdx,%rdi,4), %rcx
  xor %eax, %eax
  add %rdx, %rcx
  jmp *%rcx
.Lr0: inc %eax
.Lr1: inc %eax
.Lr2: inc %eax
.Lr3: ret
end_padded relative_switch

function switch_with_table_in_text
  and $3, %edi
  lea 0f(%rip), %rdx
  movslq (%rdx,%rdi,4), %rcx
  xor %eax, %eax
  lea (%rdx,%rcx), %rcx
  jmp *%rcx
0:.long 1f - 0b, 2f - 0b, 3f - 0b, 4f - 0b
1:inc %eax
2:inc %eax
3:inc %eax
4:ret
end_padded switch_with_table_in_text

function label_differences
  and $3, %edi
  lea .Ldifferences(%rip), %rdx
  lea .Ld0(%rip), %rsi
  movslq (%rdx,%rdi,4), %rcx
  xor %eax, %eax
  add %rsi, %rcx
  jmp *%rcx
.Ld0: inc %eax
.Ld1: inc %eax
.Ld2: inc %eax
.Ld3: ret
end_padded label_differences

function absolute_switch
  and $3, %edi
  xor %eax, %eax
#ifdef FIXED_ADDRESS
  jmp *.Labsolute(,%rdi,8)
#else
  lea .Labsolute(%rip), %rdx
  jmp *(%rdx,%rdi,8)
#endif
.La0: inc %eax
.La1: inc %eax
.La2: inc %eax
.La3: ret
end_padded absolute_switch

function computed_jump
  and $3, %edi
  lea 1f(%rip), %rcx
  xor %eax, %eax
  lea (%rcx,%rdi,2), %rcx
  jmp *%rcx
1:inc %eax
  inc %eax
  inc %eax
  ret
end_padded computed_jump

function skips_lock
  movq $1, scratch(%rip)
  lea scratch(%rip), %rdx
  test %edi, %edi
  je 1f
  lock
1:addq $2, (%rdx)
  mov (%rdx), %rax
  ret
end_padded skips_lock

function data_in_text
  mov 2f(%rip), %rax
  jmp 1f
2:.byte 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0xc3, 0xb8
1:test %edi, %edi
  je 3f
  add 4f(%rip), %rax
3:ret
4:.quad 0xcccccccccccccccc
end data_in_text
  wall

function system_call
  mov $110, %edx  // getppid
  mov %edx, %eax
  syscall
  mov %edi, %eax
  ret
end_padded system_call

function with_cold_part
  push %rbx
  .cfi_adjust_cfa_offset 8
  xor %eax, %eax
  cmp $2, %edi
  jae with_cold_part.cold
  inc %eax
.Lback:
  pop %rbx
  .cfi_adjust_cfa_offset -8
  ret
end_padded with_cold_part

// It runs on through its padding.
function runs_on
  inc %edi
end runs_on
  .nops 9
function run_into
  lea 2(%rdi), %eax
  ret
end_padded run_into

  wall
function tiny_first
  mov %edi, %eax
  ret
end tiny_first
function tiny_second
  mov %edi, %eax
  ret
end tiny_second
  .nops 8
  wall

function lone_return
  mov %rdi, %rax
  test %edi, %edi
  je 1f
  cmp $2, %edi
  {disp32} je 1f
  lea 100(%rdi), %rax
  jmp run_into
1:ret
end lone_return
function tiny_without_padding
  mov %edi, %eax
  ret
end tiny_without_padding
function roomy
  movabs $0x123456789, %rax
  add %rdi, %rax
  add %rdi, %rax
  ret
end roomy
  wall

// Its jump must borrow the first byte of the next function.
function one_byte
  ret
end one_byte
function after_one_byte
  mov %rdi, %rax
  .rept 30
  add $3, %rax
  .endr
  call one_byte
  ret
end after_one_byte
  wall

// These have nothing to borrow, so their calls must be redirected.
local_function first_of_one_byte
  ret
end first_of_one_byte
local_function second_of_one_byte
  ret
end second_of_one_byte
  wall
function calls_one_byte
  lea 1(%rdi), %rax
  call first_of_one_byte
  call second_of_one_byte
  add $1000, %rax
  call second_of_one_byte
  jmp second_of_one_byte
end_padded calls_one_byte
  wall

function no_room
  mov %edi, %eax
  ret
end no_room
  wall

function enters_another
  mov $40, %esi
  jmp .Linside
end_padded enters_another

local_function with_cold_part.cold
  .cfi_adjust_cfa_offset 8
  mov $9, %eax
  je .Lback
  pop %rbx
  .cfi_adjust_cfa_offset -8
  ret
end_padded with_cold_part.cold

// The rest are looked at, not run.

function never_returns
  push %rax
  .cfi_adjust_cfa_offset 8
  call callee
end never_returns
function push_and_return
  push %rdi
  ret
end_padded push_and_return

function switches_stacks
  mov (%rdi), %rsp
  ret
end_padded switches_stacks

function retpoline
  call 2f
1:pause
  jmp 1b
2:mov %rax, (%rsp)
  ret
end_padded retpoline

function like_vfork
  pop %rdi
  mov $58, %eax
  syscall
  push %rdi
  ret
end_padded like_vfork

function starts_with_system_call
  syscall
  ret
end_padded starts_with_system_call

function signal_return
  mov $15, %rax
  syscall
end_padded signal_return

function restartable
  lea .Ldescriptor(%rip), %rax
  mov %rax, 8(%rdi)
.Lstart:
  mov (%rsi), %rax
  mov %rax, (%rdx)
.Lcommitted:
  xor %eax, %eax
  ret
  .byte 0x0f, 0xb9, 0x3d
  .long 0x53053053
.Labort:
  mov $1, %eax
  ret
end_padded restartable

function text_relocation
  movabs $.Lrelative, %rax
  ret
end_padded text_relocation

function resolver
  lea tiny_first(%rip), %rax
  lea roomy(%rip), %rdx
  cmpq $0, five(%rip)
  lea five(%rip), %rcx
  cmove %rdx, %rax
  ret
end_padded resolver

function overwrites
  mov %rdi, %rax
  xor %ecx, %ecx
  mov $1, %dl
  mov $2, %ebx
  ret
end_padded overwrites

.section .rodata
.balign 8
five: .quad 5
.Lrelative: .long .Lr0 - .Lrelative, .Lr1 - .Lrelative, .Lr2 - .Lrelative, .Lr3 - .Lrelative
.Ldifferences: .long 0, .Ld1 - .Ld0, .Ld2 - .Ld0, .Ld3 - .Ld0
.long 0x7fffffff

.data
.balign 32
.Ldescriptor: .quad 0, .Lstart, .Lcommitted - .Lstart, .Labort
.Labsolute: .quad .La0, .La1, .La2, .La3
scratch: .quad 0
callee_pointer: .quad callee
leaf_pointer: .quad roomy

.section .note.GNU-stack, "", @progbits
