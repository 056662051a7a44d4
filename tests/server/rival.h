/* Another transaction, which locks all that it can just before a statement of the library's, and lets go once
 * that has ended. The linker's --wrap puts rival.c between the library and ODBC. */
#ifndef TESTS_SERVER_RIVAL_H
#define TESTS_SERVER_RIVAL_H

typedef enum trouble { LOCK_TIMEOUT, DEADLOCK, CANCEL } trouble;

/* From now on, each of this thread's statements meets the rival the first time that its callers reach it. */
void rival_begin(trouble wanted);
/* Returns how many statements failed in the way that was wanted. */
int rival_end(void);

#endif
