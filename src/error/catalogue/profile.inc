{"ca2eb9cc-b862-44e1-b45b-ad46cb0627dc", "profile.no_such_event",
 "there is no event '{event}'.\n"
 "Did you mean: {nearest}?\n"
 "`weft list --events` shows them all."},
{"385825cc-6191-4a03-b23e-59a9cdc18a78", "profile.bad_event",
 "cannot use the event '{event}': {problem}.\n"
 "`weft list --events` shows the events; `:u` after one counts it only in user mode, and `:k` only in the kernel."},
{"384761da-a57d-4c95-977b-ac4d5fd026f2", "profile.event_unsupported",
 "this machine has no counter for the event '{event}'; virtual machines often have no hardware counters.\n"
 "Choose one that `weft list --events` shows as available, such as cpu-clock."},
{"fbfead03-c709-478f-85a5-57af2ffda655", "profile.too_many_events",
 "there are more than {limit} events.\n"
 "Count fewer at a time."},
{"2205b5d2-3857-4083-bf74-d749a680b478", "profile.frequency_and_period",
 "--frequency and --period both say how often to sample.\n"
 "Give only one of them."},
{"ebf3facd-d2cf-4b3b-9d57-bccad9ec1342", "profile.frequency_out_of_range",
 "--frequency {value} is outside the limits.\n"
 "Choose a number from 1 to {limit}."},
{"4eda74c4-7321-496d-8c16-06d5a1c7c511", "profile.period_out_of_range",
 "--period {value} is too short.\n"
 "Choose {least} or more."},
{"a9ece976-5b2b-4a65-bf08-ae435da1959c", "profile.ptrace_cannot",
 "ptrace samples only the CPU time of a given process.\n"
 "Leave out --ptrace, or leave out --event and -a."},
{"f6c1e064-128a-4525-ba24-4524f4911203", "profile.cannot_wait",
 "a sampled thread cannot be made to wait for room.\n"
 "Raise --buffer instead of using --on-full wait."},
{"7e8dffc1-ae3d-4359-b8ec-856eec9f939e", "profile.counts_have_no_limit",
 "`weft stat` records no single events, so --limit has nothing to count.\n"
 "Use --duration."},
{"7ba8a1f3-4be8-4d26-844e-48d030e121c2", "profile.using_cpu_clock",
 "this machine has no hardware counters to sample, so the event is cpu-clock, the CPU clock, and not cycles."},
{"b199df6e-0363-4586-9c84-e4526eaf94e6", "profile.using_ptrace",
 "sampled through ptrace, which stops a thread for each sample and shows time in the kernel at the call that entered it.\n"
 "Perf events do neither, but {reason}"},
{"4b6725cb-81cc-45cf-9da4-4f31371b8159", "profile.user_mode_only",
 "what happened in the kernel is left out, since kernel.perf_event_paranoid hides it from this user.\n"
 "Run as root or with CAP_PERFMON, or set it to 1."},
{"5fe4accb-e992-4d19-8787-3ca5806fc67e", "profile.throttled",
 "the kernel held sampling back {times} times, so some time has no samples.\n"
 "Sample less often, or raise kernel.perf_event_max_sample_rate."},
{"94115f97-1978-4a0b-892d-eec1e125158f", "profile.threads_missed",
 "threads kept starting while weft attached, and up to {threads} of them may be left out.\n"
 "Launch the program under weft to be sure of all."},
{"4f9e838b-e0c3-441b-b216-f8c21cddd6a0", "profile.children_left_out",
 "child processes are left out, and the target started {children}.\n"
 "Add --follow to include them."},
{"7d6b45bf-4560-4b35-9d02-9d2fab29c468", "profile.sampler_died",
 "weft's sampling process was killed, so the samples end early."},
