// For weft itself, and no part of the library's interface.
#ifndef WEFT_ERROR_C_LOG_H
#define WEFT_ERROR_C_LOG_H

#include <sys/types.h>
#include <weft/error_words.h>

#ifdef __cplusplus
extern "C" {
#endif

// As weft_errors_log, for a log that root keeps for `user`.
__attribute__((visibility("hidden"))) int weft_errors_log_for(const struct weft_errors* errors,
                                                              const char* path, size_t limit, uid_t user,
                                                              gid_t group);

#ifdef __cplusplus
}
#endif

#endif
