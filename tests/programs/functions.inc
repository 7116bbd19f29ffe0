// For assembly programs. `function` follows padding, as compiled functions do; `packed_function` does not.

.macro packed_function name
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
.endm

.macro function name
  .p2align 4
  packed_function \name
.endm

.macro cold_part name
  .pushsection .text.unlikely, "ax"
  .type \name\().cold, @function
\name\().cold:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

.macro end_cold_part name
  end \name\().cold
  .popsection
.endm

.macro save register
  push \register
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset \register, 0
.endm

.macro restore register
  pop \register
  .cfi_adjust_cfa_offset -8
  .cfi_restore \register
.endm

.section .note.GNU-stack, "", @progbits
.text
