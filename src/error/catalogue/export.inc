{"c06f926b-8afe-442a-9d52-b4a8d956f02d", "export.no_stacks",
 "{path} holds no stacks.\n"
 "Record with `weft profile`, `weft calls` or `weft locks`, or give a probe `$stack`, as in `count by $stack`."},
{"b8881d92-667a-416f-a70e-ff9b74404697", "export.no_such_measure",
 "the trace has no measure '{measure}'.\n"
 "Give one of these, or its number from 1: {measures}."},
{"0bebadb9-db18-4168-897f-aa1b0881e588", "export.no_addresses",
 "the trace gives no addresses in files, which gprof needs.\n"
 "Use --format pprof or folded."},
{"cef9a0c6-1716-4662-8ef1-59161c1a0557", "export.cannot_make_folder",
 "cannot make the folder {path}: {errno}.\n"
 "For gmon, -o names a folder, which gets one file for each module."},
{"329decec-aa61-42ce-b0d5-c7f9af82bda3", "export.onto_itself",
 "{path} is the trace file itself.\n"
 "Give -o another name."},
{"8fc9acc4-fbf7-4da1-8232-791b36498b6e", "export.cannot_compress",
 "there is not enough memory to compress {path}.\n"
 "Use --format folded."},
{"75d6ff48-e9c9-423e-88f9-0bc2fb05493a", "report.no_such_probe",
 "the trace has no probe, function or kernel event that matches '{pattern}'.\n'weft report FILE --totals' lists its probes."},
{"9f2bbb3e-16d8-4885-a402-4ab36d6938aa", "report.totals_not_filtered",
 "the totals that the target added up are those of the whole recording, and of all threads.\nRecord with --interval, or aggregate by $tid, to have them apart."},
{"99037dc0-6fab-42ff-9fc7-767e86ef7805", "report.no_timed_calls",
 "{path} has no timed calls, or none that the filters let through.\nRecord 'FUNCTION:return { collect $duration }', or with 'weft calls --timeline'."},
{"0ddf77d4-29da-4f96-8582-f0d40ac61f1b", "report.slowest_after_loss",
 "the recording lost {count} events, so a slower call may be missing, and a split may be wrong.\nRecord with a larger --buffer."},
{"d75cc210-a3a2-4515-8385-02687da01111", "usage.bad_slowest",
 "--slowest takes a number from 1 to {limit}, not {value}.\nChoose one in that range."},
{"b814f0ea-2926-4d4b-8323-f4cb76c278c7", "usage.empty_range",
 "--from {from} is after --to {to}.\nSwap them."},
{"f54954d9-bc39-451e-a4a6-7c9b1aeefcda", "usage.bad_thread",
 "'{value}' is no list of thread ids.\nWrite them as 4243 or 4243,4244."},
{"b630962a-3402-4056-921f-47bc7b4f6a09", "export.tfile_not_filtered",
 "a GDB trace file is written whole.\nLeave the filters out, and choose frames with tfind."},
