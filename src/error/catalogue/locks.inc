{"10d60ddb-2652-49c5-922e-86afc8326e56", "locks.no_functions",
 "{path} has none of the C library's lock functions, or is static and stripped of their names.\n"
 "Use a build with symbols, add --follow if it starts the real program, or try --kernel."},
{"2f7a0ad6-2ada-4d86-9aeb-deeca39eb27b", "locks.table_full",
 "{count} acquisitions are left out: a thread has room for 65,000 locks, and all together for 262,000.\n"
 "Locks that had to be waited for have more room. Record a shorter time to see the rest."},
{"a480ce5f-c7be-4e35-8cef-0f7b1d5f8e71", "locks.all_needs_kernel",
 "-a shows only the kernel's locks.\nAdd --kernel, or give -p PID or -- COMMAND."},
{"13f795e8-5905-4cac-b123-b3b328294d41", "locks.no_tracepoints",
 "this kernel has no tracepoints for lock contention.\nThey came with Linux 5.19."},
{"95518959-bbd9-4e9f-9d81-4775d00510b9", "locks.no_kernel_holds",
 "only waits are shown: this kernel does not let weft probe its mutex functions ({cause}).\n"
 "Counts, hold times and who blocked others need a kernel that allows fentry programs."},
{"fffec7de-d912-42c5-8c13-99f56bc5296e", "locks.kernel_table_full",
 "{count} acquisitions and waits are left out, since a table in the kernel was full.\n"
 "Record a shorter time, or fewer processes."},
{"518b6aca-9afb-4a7a-b1b9-4e503edcabf6", "locks.kernel_skipped",
 "the kernel skipped {count} lock events that came in the middle of another, perhaps in other processes.\n"
 "Counts may be lower by that much."},
