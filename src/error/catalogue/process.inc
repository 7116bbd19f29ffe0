{"f7949d61-ca83-41a7-b77a-4459210ccc69", "target.no_such_process",
 "no such process: {pid}.\nFind the program's id with pgrep or ps."},
{"63d3ec0b-6a38-47e9-a62b-3c963aa3202f", "target.already_traced",
 "process {pid} is already traced, by process {tracer}.\nThat is {tracer_name}.\n"
 "A process can have one tracer only: detach that one first."},
{"66ae22de-d63e-49c2-a2c0-8547b9f50910", "target.ptrace_denied",
 "ptrace is refused for process {pid}.\n"
 "It belongs to another user (uid {owner}): run weft as that user or as root.\n"
 "It runs under another group (gid {group}): run weft with that group or as root.\n"
 "It has capabilities ({capabilities}) that you lack: run weft as root.\n"
 "{not_dumpable} is not dumpable, after a change of user or prctl(PR_SET_DUMPABLE): run weft as root.\n"
 "Yama's kernel.yama.ptrace_scope is {yama_scope}: run weft as root, or start the program under weft.\n"
 "Yama's kernel.yama.ptrace_scope is {yama_disabled}, which forbids all tracing until the next boot.\n"
 "{kernel_thread} is a kernel thread: choose a user process.\n"
 "A seccomp filter or a security module (AppArmor, SELinux) protects {security_policy}: in a container, "
 "allow ptrace with CAP_SYS_PTRACE."},
{"a4955846-047e-4fdb-aa6a-099048e7dd39", "target.seccomp",
 "process {pid} has a seccomp filter, which might kill it for the system calls that weft must make in it.\n"
 "Run weft as root, which can suspend the filter for those calls."},
{"9f67c2e2-b801-461d-b54d-c08efb515b7f", "target.uses_gs",
 "process {pid} uses the GS segment register, in which weft keeps each thread's state.\n"
 "Trace it with a debugger instead."},
{"fa6e7a20-efc8-4893-9261-372f780fbb59", "target.shadow_stack",
 "process {pid} runs with a hardware shadow stack, which a moved call would violate.\n"
 "Start it with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK."},
{"e70bae91-965e-4790-9cb1-6d354fe2c545", "target.not_64_bit_code",
 "process {pid} is running 32-bit code.\nWeft traces x86-64 programs only."},
{"b6c20dcf-c4f6-415e-85ff-5ccd12d97edb", "target.too_many_threads",
 "the target has more than the limit of {limit} threads."},
{"9b776133-184d-41fd-ac93-f76ead05af9a", "target.too_many_edits",
 "the probes need more than a million changes to the target's code.\nProbe fewer functions."},
{"5fba8086-6caa-4a07-b48f-4213021fe3c9", "target.will_not_stop",
 "thread {tid} did not stop within 3 s: it is in an uninterruptible sleep, or frozen.\nTry again later."},
{"e92624f7-5ba8-4047-b484-79f7eb079a63", "target.ended",
 "the target ended while weft was setting up.\nIts id was {pid}."},
{"9847387d-cf5b-4f40-a5e6-a5643a9a31ad", "target.cannot_read",
 "cannot read the target's memory at {address}."},
{"227fdb09-4dc3-44ad-b5cd-90efbe89b074", "target.cannot_write",
 "cannot write the target's memory at {address}.\nThe code may be in a shared mapping, or the target has ended."},
{"9acc4978-b613-4ae2-b903-40c218bf5cce", "target.code_differs",
 "the code at {address} differs from its file.\nAnother tracer, or the program itself, has changed it: "
 "remove that change or probe another place."},
{"0bf33481-1fff-4d68-b30d-91fb7a5f215e", "target.address_taken",
 "the target keeps mapping memory where weft's code was to go ({address}).\nTry again."},
{"0a810c1a-eddf-4628-b5a5-1714f2c7f3f4", "target.call_failed",
 "{call} failed in the target: {errno}.\nCheck its limits in /proc/PID/limits; a smaller --buffer needs less "
 "address space."},
{"7c0119bf-512b-4e40-8e1e-f135b73b1695", "target.call_faulted",
 "a call that weft made in the target raised signal {signal}."},
{"19bb56ad-6e39-4778-83e8-629efe28b33b", "target.left_early",
 "weft left process {pid} early, and it runs on untraced."},
{"dcb9ff42-4b11-46f7-a931-8a92a2ac9f07", "target.front_end_stopped",
 "weft was stopped while the target waited for it, so the target went on.\n"
 "Hits in new libraries and processes, and values of new tail calls, were missed meanwhile."},
{"a3776958-bab4-468b-909d-f3e6dd13032d", "target.privileged_child",
 "process {pid} runs a set-user-ID or privileged program, and is not traced.\nRun weft as root to follow it."},
{"fee97423-62b5-4e21-989d-a2508fc44a5f", "keeper.died",
 "weft's keeper process was killed, so the probes are inert and the results end there.\n"
 "Attach to the target again to restore its code."},
{"efde31c3-6f5c-45ed-b64d-df992528390c", "command.not_found",
 "command not found: {command}.\nCheck its name and PATH."},
{"7eaa8ba0-2b67-490e-a00f-f3c20ea77cc6", "command.not_executable",
 "cannot run {command}: {errno}.\nCheck that it is an executable program."},
