// Symbols without a size or unwind information, and one without a type. For call_each.c.
.text
.globl sizeless, sizeless_neighbour, typeless
.type sizeless, @function
.type sizeless_neighbour, @function

sizeless:
  mov %edi, %eax
  test $1, %al
  jz 1f
  ret
1:neg %rax
  ret
sizeless_neighbour:
  mov %edi, %eax
  ret
typeless:
  lea 2(%rdi), %rax
  ret

.section .note.GNU-stack, "", @progbits
