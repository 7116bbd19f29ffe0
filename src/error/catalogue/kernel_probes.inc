{"6dce71b7-3943-4852-9be1-77c52342f36e", "ebpf.floating_point",
 "{location} computes with floating point, which the kernel does not allow.\n"
 "Use integers: x * 3 / 2 for x * 1.5."},
{"08310fc2-7393-4638-b6e2-02872548f182", "ebpf.too_large",
 "{location} is too large for the kernel: its code may have {limit} instructions.\n"
 "Split it into several probes."},
{"71d5ea62-3462-4c0c-8871-42910dc29f1f", "ebpf.no_registers",
 "{location} has no registers to read.\n"
 "Use its arguments, by name or as $arg0 and so on."},
{"68b766fc-b1c4-4d74-aff1-542b6c0140cc", "ebpf.user_space_only",
 "{location} uses a value that exists only in probes of user code."},
{"fd5335b8-3525-4cd4-a3f5-8b07605742b9", "kernel.bad_btf",
 "the kernel's types at {path} cannot be read: {errno}.\n"
 "Kernel probes need CONFIG_DEBUG_INFO_BTF, and /sys mounted."},
{"2617aac4-d631-46e0-98ae-737b43990602", "kernel.no_such_function",
 "the kernel has no function named {function}.\n"
 "It was looked for in {module}.\n"
 "The nearest names are {nearest}.\n"
 "'weft list --kernel' shows what can be probed; a function that is always inlined is not there."},
{"b6494d97-dfde-4167-9c31-f00464e0282c", "kernel.no_such_module",
 "no kernel module named {module} is loaded.\n"
 "The nearest names are {nearest}."},
{"864518e0-be79-4be5-862d-924aa0157836", "kernel.no_such_tracepoint",
 "the kernel has no tracepoint named {name}.\n"
 "The nearest names are {nearest}.\n"
 "'weft list --kernel' shows those that there are."},
{"0282e60d-2f27-46b8-bc36-065678ecfef6", "kernel.syscall_tracepoint",
 "{location} is not a tracepoint of its own, but a view of raw_syscalls.\n"
 "Use 'weft syscalls', or 'tracepoint:raw_syscalls:sys_enter if id == NUMBER'."},
{"2b164db4-64f5-4f24-8fca-ddc654325112", "kernel.groups_unknown",
 "{location} needs to know the groups of tracepoints, and only tracefs tells those.\n"
 "Mount it at /sys/kernel/tracing, or spell the start of the name, as in tracepoint:sched:sched_*."},
{"70e9f55f-1058-45c2-9a86-a2724a48554c", "kernel.too_many_sites",
 "with {location}, the kernel probes have {count} sites, and the limit is {limit}.\n"
 "Use a narrower pattern."},
{"49e7eeb9-7fe3-4caa-989f-5a18a3ce4b25", "kernel.too_many_aggregations",
 "the kernel probes have more than {limit} aggregations.\n"
 "Use fewer of them."},
{"abd01055-2cc2-4243-948c-61245dd06f45", "kernel.variable_shared",
 "${variable} is used both in the kernel and in user code, which cannot share it.\n"
 "Give each side a variable of its own."},
{"29159bda-75fc-4de7-8362-41313c851fc4", "kernel.no_function_probes",
 "this kernel lets weft probe none of its functions: it refuses fentry ({errno}) and has no kprobes.\n"
 "Use a tracepoint, or a kernel with CONFIG_KPROBE_EVENTS."},
{"1fa57c76-1e5e-4bc7-bc75-b0fb99ddf1b0", "kernel.addresses_hidden",
 "the kernel hides its addresses, so its stacks have no names.\n"
 "Grant CAP_SYSLOG, and keep kernel.kptr_restrict below 2."},
{"7ff28a79-3f49-48d9-8d8f-8ae35c346300", "site.needs_kprobes",
 "{function} can be probed this way only by a kprobe, and this kernel has none.\n"
 "That needs CONFIG_KPROBE_EVENTS."},
{"8bcd03d2-8145-434c-8abc-b6abf519f201", "site.kprobe_denied",
 "{function} needs a kprobe, and the kernel denies weft those.\n"
 "With kernel.perf_event_paranoid above 2, as on Debian, they need CAP_SYS_ADMIN; kernel lockdown forbids them."},
{"b4de5727-a200-4870-bad7-1ae380147b17", "site.kernel_refused",
 "the kernel does not let {function} be probed: {errno}.\n"
 "The nearest names are {nearest}.\n"
 "Probe one of its callers."},
{"5f1a545a-c2f9-4950-baf9-2155cae66aa7", "site.kernel_mid_instruction",
 "offset {offset} of {function} is not the start of an instruction that the kernel lets be probed.\n"
 "Find one with objdump -d."},
{"b1e9ee5b-8b35-4787-b9b7-c8285939fff6", "site.kernel_lock",
 "{function} runs inside the locks that a probe takes, so this could hang the kernel.\n"
 "Aggregate without 'by' there, or make its entry the only kernel site of the recording."},
