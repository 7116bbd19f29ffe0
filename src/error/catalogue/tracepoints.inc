{"ceec0300-c60f-45d9-8e99-62207ec60d78", "agent.too_long",
 "the bytecode has more than {limit} bytes.\n"
 "Split the expression."},
{"b5e448d7-3da8-43d3-8704-c43f6fd92e74", "agent.unknown_opcode",
 "the bytecode has the unknown opcode {opcode} at offset {offset}.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"6f2c239c-e140-473b-b449-12ca3f7f840e", "agent.floating_point",
 "the bytecode computes with floating point, which GDB does not define.\n"
 "Collect the value, and compute when you look at the frame."},
{"5f9a998f-df37-46e9-b147-8870d9488f14", "agent.printf",
 "a tracepoint cannot run printf.\n"
 "Collect the values, and print them with tdump."},
{"47df7411-60d5-42ea-b7f6-947de7c538a8", "agent.no_end",
 "the bytecode runs out before an end instruction.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"08ee16bf-fbf4-4819-8b93-0999f4d944d1", "agent.unknown_register",
 "a tracepoint cannot compute with register {number}.\n"
 "It can with rax to r15, rip and eflags."},
{"6b8d6a85-aefc-4daf-b8ee-14cf2c29399d", "agent.no_bits",
 "the bytecode extends the sign of no bits at offset {offset}.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"b9ee7767-c1d2-4a9f-988a-4443ab277f69", "agent.condition_collects",
 "the bytecode of a condition collects at offset {offset}.\n"
 "Collect in an action."},
{"ed3cc563-856c-4f25-bb96-7fa27cd8f0cf", "agent.backward_jump",
 "the bytecode jumps backward at offset {offset}, so it might never end.\n"
 "Collect the registers and memory that the expression uses."},
{"ccd7d0c8-2b6e-4ebf-b440-4fb2a17d20b7", "agent.bad_jump",
 "the jump at offset {offset} of the bytecode does not lead to an instruction.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"d7966079-54aa-43a7-9ead-428d728e834d", "agent.stack_underflow",
 "the bytecode lacks an operand at offset {offset}.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"32514cc3-0ad3-4188-913b-81bef79f67ea", "agent.stack_overflow",
 "the bytecode needs a stack of more than {limit} values.\n"
 "Split the expression."},
{"c3f31ff2-d0e0-4279-bbf1-13df752d03ad", "agent.stack_mismatch",
 "paths of the bytecode meet at offset {offset} with stacks of different depths.\n"
 "Use `maint agent EXPRESSION` in GDB to see the bytecode."},
{"1bb18598-e91a-45aa-a240-98b44da00c70", "agent.frame_too_large",
 "the tracepoint collects more than the {limit} bytes that a frame holds.\n"
 "Collect less, or set several tracepoints there."},
{"c2e003aa-00da-4a65-a4f4-f66b37a3b514", "gdb.while_stepping",
 "weft does not support while-stepping.\n"
 "Set tracepoints on the instructions that you want to see."},
{"81913cae-fdf2-44c3-9c6a-41802e60763e", "gdb.static_markers",
 "weft does not support strace markers or their _sdata.\n"
 "For static sites, use trace -probe-stap."},
{"1f766942-d4cd-481f-a7c3-db0e319c4790", "gdb.tracepoint_too_long",
 "the actions of tracepoint {number} and their source take more than {limit} bytes.\n"
 "Set several tracepoints there."},
{"b3b8d427-483a-4ba1-bc73-6bfd841412bd", "gdb.tracepoint_number",
 "a tracepoint cannot have the number {number}.\n"
 "Numbers go from 1 to {limit}."},
{"e547e184-9316-4f6e-b15f-e25c7bc54631", "gdb.tracepoint_exists",
 "tracepoint {number} is already defined at that address.\n"
 "Use tstop and tstart to change it."},
{"d4a4bfb1-d5b8-4b96-83a0-329a8f72d4ea", "gdb.too_many_tracepoints",
 "tracepoints can have {limit} locations in all.\n"
 "Delete some."},
{"13c20911-3423-47f3-b100-2d3cdd6958af", "gdb.no_such_tracepoint",
 "the run has no tracepoint {number} at {address}.\n"
 "Use tstop and tstart to send it."},
{"77f501cf-d13d-47d1-b470-afaa99a6bccb", "gdb.too_many_state_variables",
 "a run can use {limit} state variables and pass counts in all.\n"
 "Use fewer."},
{"95c3c3d0-370a-4b47-9f49-a518abff2618", "gdb.note_too_long",
 "a trace note can have {limit} bytes.\n"
 "Shorten it."},
{"242b1807-0ca9-4206-9b1b-4f1061592590", "gdb.buffer_too_large",
 "the trace buffer can have {limit} bytes.\n"
 "Choose less with set trace-buffer-size."},
{"a1e3f434-bf91-4f2e-b6a5-b53043897646", "gdb.frame_is_read_only",
 "a trace frame cannot be changed.\n"
 "Leave it with tfind none."},
{"bd34463f-8245-4e63-bdfe-49a107e624f6", "gdb.frames_lost",
 "frames lost: {count}."},
{"3f199960-aa5b-4037-8b45-3ce60231d3ea", "gdb.expressions_failed",
 "conditions and actions cut short by a bad pointer or a division by zero: {count}."},
{"efa8f610-d4d8-4cf1-aea1-84f00220a7af", "gdb.not_kernel_code",
 "the running kernel has no function at {address}.\n"
 "Give GDB the vmlinux of this very kernel, before target remote."},
{"1efe534d-6511-4583-8574-fb6c0fa84cf9", "gdb.kernel_addresses_hidden",
 "the kernel hides its addresses from this user, so GDB's symbols cannot be made to fit.\n"
 "Run weft as root, with kernel.kptr_restrict below 2."},
{"a5394c6f-7725-4120-baea-4be7f132ab49", "gdb.kernel_not_stopped",
 "weft never stops the kernel, so it has no breakpoints, steps, signals or kill.\n"
 "Use trace and collect, and look at the frames with tfind."},
{"6d2692c0-1f35-48a2-bdd2-588242741624", "gdb.kernel_not_changed",
 "weft never changes the kernel's memory or registers.\n"
 "To keep a value, use a state variable: tvariable and teval."},
{"68f5f257-b06a-49ea-a9c3-dc79dcdc636e", "export.no_frames",
 "{path} has no events that GDB can show.\n"
 "Record probes of user code that collect values, with 'weft trace -o'."},
{"b8bd14ad-6588-4d79-9ad4-bc398d8972cf", "export.tfile_written",
 "frames written: {count}.\n"
 "Start GDB on {program}, and enter: target tfile {path}"},
{"94bfef5d-aac3-443e-bde5-b19baad8ea4c", "export.tfile_library",
 "some frames are in a library.\n"
 "In GDB, enter: add-symbol-file {path} -o {bias}"},
{"efa9982d-99c3-4404-8778-acd213d9d869", "export.tfile_filler",
 "the probes recorded different registers.\n"
 "Where a frame lacks one that others have, it and any variable in it read as 0xdeaddeaddeaddead."},
{"365d9b07-87de-42dd-a8aa-dfa08afafbd2", "export.tfile_left_out",
 "events left out: {count}.\n"
 "GDB is given those of user probes, in one executable."},
{"d3c128c9-f8aa-4a8f-a91d-160ca40fef2a", "export.tfile_lost",
 "events lost while recording: {count}.\n"
 "Record with --on-full wait to lose none."},
{"25cbc5e5-4c69-4107-953e-75357b2428f8", "usage.kernel_with_process",
 "--kernel takes no command, -p, --entry or --interpret.\n"
 "To trace one process in the kernel, give the tracepoint a condition."},
