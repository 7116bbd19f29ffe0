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
