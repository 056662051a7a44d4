/* Makes one call of the library fail. The linker's --wrap puts inject.c between it and libc or ODBC. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stdbool.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_ALLOCATION, /* of memory, a thread or a descriptor */
    FAULT_REFUSAL,    /* an ODBC call does nothing, and reports an error that has no meaning to the library */
    FAULT_LOST_REPLY  /* a statement runs, and then reports that the connection is lost */
} fault_kind;

/* Fails the next call, on any thread, whose innermost @p depth callers have not had a failure before with
 * that statement. */
void fault_arm(fault_kind kind, int depth);
/* Returns whether a call failed. */
bool fault_disarm(void);
/* Whether a fault of this kind has struck a statement with this in its text. */
bool fault_has_struck(fault_kind kind, const char *sql_part);
/* While on, this thread's calls are the test's own, and are left alone. */
void fault_exempt(bool on);
/* Moves the wall clock that the library reads, but not the database's. */
void fault_shift_clock(long seconds);
/* ODBC handles that the library has allocated and not freed. */
long fault_open_handles(void);

#endif
