#include "functions.inc"

// Adds 3. Running any of its instructions twice, or not at all, shows in the result.
function step
  inc %edi
  inc %edi
  inc %edi
  mov %edi, %eax
  ret
end step
