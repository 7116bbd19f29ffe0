{"db6fa4ec-524a-4511-a130-e6c02b68c7ed", "kernel.no_capability",
 "the kernel side needs capabilities that weft lacks: {missing}.\n"
 "Run weft as root, or grant them.\n"
 "Without them, -k can still take these: {without}."},
{"d34d3d20-2cab-4579-a0b9-accda6dd2500", "kernel.no_bpf",
 "this kernel has no bpf system call.\n"
 "Tracing it needs CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS."},
{"70248970-ed28-40b5-88a2-ca2868ea9943", "kernel.no_btf",
 "this kernel does not describe its types at {path}.\n"
 "Tracing it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted."},
{"ce5570ba-ebf7-433a-8831-4f7a1028fb9b", "kernel.refused",
 "the kernel refused {what}, although weft has the capabilities for it.\n"
 "A user namespace, a seccomp filter, a security module or kernel lockdown forbids it here."},
{"63fb5987-7ce7-4323-bf37-8bdd2843992e", "kernel.no_memory",
 "the kernel has no memory for {what}.\n"
 "Choose a smaller --buffer."},
{"a4a18aa9-3268-4984-86af-5db0bd8184b6", "kernel.load_failed",
 "the kernel did not take {what}: {errno}.\n"
 "It lacks a BPF feature that weft needs, or this is a bug in weft.\n"
 "The reason given: {log}"},
{"7d9d3c47-4f2a-4f6d-8422-ab09a30f8b87", "kernel.no_tracepoint",
 "this kernel has no tracepoint {tracepoint}."},
{"ae962138-e92a-469f-a140-3097a5e2f111", "kernel.pid_namespace",
 "weft runs in a PID namespace of its own, and BPF knows processes by the host's ids.\n"
 "Run it on the host, or share the host's ids, as 'docker run --pid=host' does."},
{"b5120653-2f5a-4637-99a1-1b94357dddb2", "kernel.target_is_weft",
 "weft cannot trace itself.\n"
 "Choose another process."},
{"169d5022-f769-48dd-b6a9-0d70140a22dc", "kernel.no_such_category",
 "'{category}' is no category of kernel events.\n"
 "Did you mean {nearest}?\n"
 "-k takes 'all', or some of these, with commas between them: {known}."},
{"cfa660fb-ca7c-4f58-aac2-a2340f003f08", "kernel.category_not_available",
 "this kernel has no events of the category {category}, since it lacks the tracepoint {tracepoint}."},
{"ec46d5bb-5d2d-4113-b803-4f4aae231c07", "kernel.facts_may_be_low",
 "up to {count} kernel events of the category {category} could not be counted, so kernel facts may be too low."},
{"5eec4f85-68bc-47fc-9e20-d8528af5d34c", "kernel.using_perf_events",
 "using perf events, which are ordered by time only and have no wake-ups.\n"
 "The reason: {bpf}"},
{"14374467-fabc-4031-814a-890e4b7990f9", "kernel.no_perf_events",
 "the kernel allows neither BPF nor perf events for this target.\n"
 "As for perf events: {cause}\n"
 "As for BPF: {bpf}"},
{"1a7fd68f-f6e5-4b3e-9580-9dced811f88f", "kernel.perf_memory",
 "cannot lock {size} bytes for each buffer of perf events.\n"
 "Choose a smaller --buffer, or raise 'ulimit -l'."},
