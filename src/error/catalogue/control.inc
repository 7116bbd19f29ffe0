{"b2db8b53-f9e5-4b84-a2be-ac88de0fa8ba", "target.file_size_limit",
 "the memory that weft shares with the target counts as a file of {megabytes} MB, and 'ulimit -f' allows less.\n"
 "Raise that limit. Only the pages in use take memory, and none go to disk."},
{"1c8d43b6-71d1-473e-b888-ba5b4e8162e9", "control.snapshot_without_events",
 "this snapshot has no events, and so none of the totals that are added up from them.\nRecord with --flight to keep the latest events."},
{"72eee9be-6c8c-47b0-bd00-658236f02dd9", "usage.interval_too_short",
 "--interval {value} is too short.\n"
 "Give 10ms or more."},
{"08a1eb09-2dd1-43d7-8ff1-25c4001340b5", "file.not_regular",
 "'{path}' is not an ordinary file, so weft cannot replace it in one step.\n"
 "Name a file on a disk."},
{"b7600be6-ceab-4566-a6be-5bf362bd90d3", "file.cannot_replace",
 "cannot write {path}: {errno}.\n"
 "If it was there, it is as it was; weft needs room and the right to make a file in its folder."},
{"abf4e555-e6af-4469-b645-9bac67bef9e3", "control.cannot_listen",
 "'weft ctl' cannot reach this recording: {cause}\n"
 "The recording goes on without it."},
{"5a733194-2e0e-4a0c-89f0-da2d476e244f", "control.no_recording",
 "process {pid} is not being recorded by a weft that this one can reach.\n"
 "Give the id of a traced process, or of the weft that traces it; run 'weft ctl' in that weft's container."},
{"56812e39-0d68-45fa-92aa-10267583f528", "control.other_user",
 "permission denied: the recording of process {pid} belongs to user {user}.\n"
 "Only that user and root can control it."},
{"ba99dc3f-43b4-49dd-884f-214fd7f0a85f", "control.several_recordings",
 "process {pid} is being recorded by several wefts.\n"
 "Give the process id of the one that you mean: {wefts}."},
{"8f495c24-f858-4970-a734-542f704f6c60", "control.no_answer",
 "the recording gave no answer.\n"
 "It has ended, or has too many other requests waiting."},
{"e3f18178-ac8d-4b25-91f8-96d145a2ed50", "control.timed_out",
 "the recording did not answer within {seconds} s.\n"
 "See whether its weft is stopped, or its output is blocked."},
{"1b08e043-20c2-4d96-8fb2-0af9f8eca6b8", "control.argument_too_long",
 "the argument is longer than {limit} bytes.\n"
 "Shorten it."},
{"10e83b99-3731-4c8d-b565-090a4bf0626f", "control.no_such_verb",
 "'weft ctl' has no verb '{verb}'.\n"
 "The nearest are {nearest}.\n"
 "Use status, add, remove, mask, pause, resume, reset or snapshot."},
{"a12f20e5-1bda-4c73-b120-3306023d0a65", "control.wrong_arguments",
 "this verb takes other arguments.\n"
 "Write: weft ctl PID {usage}"},
{"e1fc6c44-9e8c-43ad-8703-5c99cf0aa541", "control.no_such_probe",
 "the recording has no probe with the id '{id}'.\n"
 "'weft ctl PID status' lists the ids."},
{"7c8be738-2ebc-4f65-98ff-562a1dc6f765", "control.probe_removed",
 "probe {id} has been removed already.\n"
 "Add the same text to take it up again."},
{"bfd85094-8bf7-4cb2-b529-8542aa9a7552", "control.probe_is_the_commands",
 "probe {id} is part of the command's own work, and cannot be removed.\n"
 "Use 'weft ctl PID pause'."},
{"46add099-10c0-4964-93e7-a798f4056da1", "control.no_site_yet",
 "{location} has no site yet.\n"
 "It gets one when a library or a followed program that has it is loaded."},
{"a130537d-aa74-4658-b137-f8e60cf7ff4f", "control.no_kernel_facts",
 "this recording began without the kernel's counters, which $offcpu, $switches, $faults and $syscalls read.\n"
 "Start weft with a probe that uses one of them."},
{"f48cc927-01e2-4f40-a8e6-a875fdcb6fbe", "control.no_such_category",
 "no category named '{category}'.\n"
 "The nearest names are {nearest}.\n"
 "The kernel's are {kernel}.\n"
 "The target's static ones are {statics}."},
{"f0b1310f-1795-4363-9229-e3f8578def55", "control.all_without_kernel",
 "'all' leaves the kernel's categories as they were, since the recording may not use BPF.\n"
 "sched and faults work without it: name them."},
{"be191167-716f-4860-a28d-62100297de40", "control.attached_late",
 "the first user probe was added later, so its events and the kernel's are ordered by time, and the kernel's may include weft's own calls in the target.\n"
 "For the exact order, start with a user probe."},
{"4e2937cf-28f7-423e-8b31-027187d08a41", "control.was_paused",
 "'weft ctl' paused the recording, and nothing from those times is in its events or totals."},
{"35645fa7-eb0f-43a4-9c2e-7f21de090945", "control.was_reset",
 "'weft ctl' reset the totals, so they count from the last reset."},
{"2d7ed3fe-0298-4eee-986c-23ea5f6d1c35", "control.was_changed",
 "'weft ctl' changed the probes or the categories, so each covers only the time when it was on."},
