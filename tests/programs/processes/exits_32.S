.globl _start
_start:
  mov $3, %eax  // read
  xor %ebx, %ebx
  mov %esp, %ecx
  mov $1, %edx
  int $0x80
  mov $1, %eax  // exit
  int $0x80

.section .note.GNU-stack, "", @progbits
