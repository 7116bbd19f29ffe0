{"b2db8b53-f9e5-4b84-a2be-ac88de0fa8ba", "target.file_size_limit",
 "the memory that weft shares with the target counts as a file of {megabytes} MB, and 'ulimit -f' allows less.\n"
 "Raise that limit. Only the pages in use take memory, and none go to disk."},
{"1c8d43b6-71d1-473e-b888-ba5b4e8162e9", "control.snapshot_without_events",
 "this snapshot has no events, and so none of the totals that are added up from them.\nRecord with --flight to keep the latest events."},
