// The features, in the order of `weft --help`. NAME is a folder of src/features/, which defines
// weft::features::NAME().
WEFT_FEATURE(syscalls)
WEFT_FEATURE(why)
WEFT_FEATURE(locks)
WEFT_FEATURE(profile)
WEFT_FEATURE(calls)
WEFT_FEATURE(stacks)
WEFT_FEATURE(diff)
