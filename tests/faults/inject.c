#include "faults/inject.h"

#include <ctype.h>
#include <errno.h>
#include <execinfo.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/fixture.h"

enum { MOST_FRAMES = 64, MOST_PATHS = 20000, MOST_STATEMENTS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic fault_kind armed;
static int path_depth;
static uint64_t failed_paths[MOST_PATHS];
static size_t failed_count;
static atomic_long open_handles, clock_shift;
static _Thread_local bool exempt;
static _Thread_local fault_kind diagnosis; /* of this thread's last ODBC call */

/* The text that each handle has prepared, and each text that a fault has struck. */
static struct prepared {
    SQLHSTMT handle;
    char *sql;
} prepared[MOST_STATEMENTS];
static struct struck {
    fault_kind kind;
    const char *sql;
    struct struck *next;
} * struck;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_malloc(size_t size);

static char *copy_text(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(__real_malloc(size), text, size);
}

/* Under the lock. */
static struct prepared *place_of(SQLHSTMT handle)
{
    struct prepared *found = prepared;
    while (found->handle != handle && found->handle != NULL)
        RM_EXPECT(++found < prepared + MOST_STATEMENTS);
    return found;
}

static void note_text(SQLHSTMT handle, const SQLCHAR *sql)
{
    pthread_mutex_lock(&lock);
    struct prepared *place = place_of(handle);
    free(place->sql);
    *place = (struct prepared){handle, copy_text((const char *)sql)};
    pthread_mutex_unlock(&lock);
}

static void forget_text(SQLHANDLE handle)
{
    pthread_mutex_lock(&lock);
    struct prepared *place = place_of(handle), *last = place_of(NULL) - (place->handle != NULL);
    free(place->sql);
    *place = *last;
    *last = (struct prepared){0};
    pthread_mutex_unlock(&lock);
}

bool fault_has_struck(fault_kind kind, const char *sql_part)
{
    pthread_mutex_lock(&lock);
    const struct struck *found = struck;
    while (found != NULL && (found->kind != kind || strstr(found->sql, sql_part) == NULL))
        found = found->next;
    pthread_mutex_unlock(&lock);
    return found != NULL;
}

void fault_arm(fault_kind kind, int depth)
{
    pthread_mutex_lock(&lock);
    path_depth = depth < MOST_FRAMES ? depth + 2 : MOST_FRAMES;
    armed = kind;
    pthread_mutex_unlock(&lock);
}

bool fault_disarm(void)
{
    return atomic_exchange(&armed, FAULT_NONE) == FAULT_NONE;
}

void fault_exempt(bool on)
{
    exempt = on;
}

void fault_shift_clock(long seconds)
{
    clock_shift = seconds;
}

long fault_open_handles(void)
{
    return open_handles;
}

/* All statements run through the same few callers, so one that @p statement runs is told apart by its text
 * too, less the numbers in that. */
__attribute__((noinline)) static bool strikes(fault_kind kind, SQLHSTMT statement)
{
    if (armed != kind || exempt)
        return false;
    void *frames[MOST_FRAMES];
    pthread_mutex_lock(&lock);
    int count = backtrace(frames, path_depth);
    uint64_t path = kind;
    for (int i = 0; i < count; i++)
        path = (path ^ (uintptr_t)frames[i]) * 1099511628211U;
    const char *sql = statement != NULL ? place_of(statement)->sql : NULL;
    for (const char *at = sql; at != NULL && *at != '\0'; at++)
        path = isdigit((unsigned char)*at) ? path : (path ^ (unsigned char)*at) * 1099511628211U;
    size_t known = 0;
    while (known < failed_count && failed_paths[known] != path)
        known++;
    bool strike = known == failed_count && atomic_compare_exchange_strong(&armed, &kind, FAULT_NONE);
    if (strike) {
        RM_EXPECT(failed_count < MOST_PATHS);
        failed_paths[failed_count++] = path;
        if (sql != NULL) {
            struct struck *entry = __real_malloc(sizeof *entry);
            *entry = (struct struck){kind, copy_text(sql), struck};
            struck = entry;
        }
        if (getenv("FAULTS_TRACE") != NULL) {
            fprintf(stderr, "failing %s, for addr2line:\n", sql != NULL ? sql : "a call");
            backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
        }
    }
    pthread_mutex_unlock(&lock);
    return strike;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define ALLOCATOR(type, name, failure, parameters, arguments) \
    WRAP(type, name, parameters)                              \
    {                                                         \
        if (!strikes(FAULT_ALLOCATION, NULL))                 \
            return __real_##name arguments;                   \
        errno = ENOMEM;                                       \
        return failure;                                       \
    }

/* @p executed is the statement that the call runs, or NULL. */
#define ODBC_BODY(name, reaches_database, executed, arguments)                            \
    diagnosis = strikes(FAULT_REFUSAL, executed) ? FAULT_REFUSAL : FAULT_NONE;            \
    SQLRETURN result = SQL_ERROR;                                                         \
    if (diagnosis == FAULT_NONE)                                                          \
        result = __real_##name arguments;                                                 \
    if ((reaches_database) && result != SQL_ERROR && strikes(FAULT_LOST_REPLY, executed)) \
        diagnosis = FAULT_LOST_REPLY;                                                     \
    return diagnosis == FAULT_NONE ? result : SQL_ERROR

#define ODBC(name, reaches_database, parameters, arguments) \
    WRAP(SQLRETURN, name, parameters)                       \
    {                                                       \
        ODBC_BODY(name, reaches_database, NULL, arguments); \
    }

// clang-format off
ALLOCATOR(void *, malloc, NULL, (size_t size), (size))
ALLOCATOR(void *, calloc, NULL, (size_t count, size_t size), (count, size))
ALLOCATOR(void *, realloc, NULL, (void *old, size_t size), (old, size))
ALLOCATOR(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
ALLOCATOR(char *, strdup, NULL, (const char *text), (text))
ALLOCATOR(char *, strndup, NULL, (const char *text, size_t size), (text, size))
ALLOCATOR(int, eventfd, -1, (unsigned count, int flags), (count, flags))
ALLOCATOR(int, pthread_create, EAGAIN, (pthread_t *out, const pthread_attr_t *how, void *(*run)(void *), void *with),
          (out, how, run, with))

WRAP(SQLRETURN, SQLPrepare, (SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size))
{
    note_text(statement, sql);
    ODBC_BODY(SQLPrepare, false, NULL, (statement, sql, size));
}

WRAP(SQLRETURN, SQLExecute, (SQLHSTMT statement))
{
    ODBC_BODY(SQLExecute, true, statement, (statement));
}

WRAP(SQLRETURN, SQLExecDirect, (SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size))
{
    note_text(statement, sql);
    ODBC_BODY(SQLExecDirect, true, statement, (statement, sql, size));
}

ODBC(SQLEndTran, true, (SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT how), (type, handle, how))
ODBC(SQLFetch, false, (SQLHSTMT statement), (statement))
ODBC(SQLMoreResults, false, (SQLHSTMT statement), (statement))
ODBC(SQLRowCount, false, (SQLHSTMT statement, SQLLEN *out), (statement, out))
ODBC(SQLGetData, false, (SQLHSTMT statement, SQLUSMALLINT column, SQLSMALLINT type, SQLPOINTER out, SQLLEN room,
                         SQLLEN *out_size), (statement, column, type, out, room, out_size))
ODBC(SQLBindParameter, false, (SQLHSTMT statement, SQLUSMALLINT marker, SQLSMALLINT way, SQLSMALLINT c_type,
                               SQLSMALLINT sql_type, SQLULEN width, SQLSMALLINT scale, SQLPOINTER value, SQLLEN room,
                               SQLLEN *size),
     (statement, marker, way, c_type, sql_type, width, scale, value, room, size))
ODBC(SQLDriverConnect, false, (SQLHDBC link, SQLHWND window, SQLCHAR *string, SQLSMALLINT size, SQLCHAR *out,
                               SQLSMALLINT room, SQLSMALLINT *out_size, SQLUSMALLINT prompt),
     (link, window, string, size, out, room, out_size, prompt))
ODBC(SQLGetInfo, false, (SQLHDBC link, SQLUSMALLINT what, SQLPOINTER out, SQLSMALLINT room, SQLSMALLINT *out_size),
     (link, what, out, room, out_size))
ODBC(SQLSetEnvAttr, false, (SQLHENV environment, SQLINTEGER what, SQLPOINTER value, SQLINTEGER size),
     (environment, what, value, size))
ODBC(SQLSetConnectAttr, false, (SQLHDBC link, SQLINTEGER what, SQLPOINTER value, SQLINTEGER size),
     (link, what, value, size))
ODBC(SQLGetConnectAttr, false, (SQLHDBC link, SQLINTEGER what, SQLPOINTER out, SQLINTEGER room, SQLINTEGER *out_size),
     (link, what, out, room, out_size))

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *out))
{
    int result = __real_clock_gettime(clock, out);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        out->tv_sec += clock_shift;
    return result;
}

WRAP(SQLRETURN, SQLAllocHandle, (SQLSMALLINT type, SQLHANDLE parent, SQLHANDLE *out))
{
    diagnosis = strikes(FAULT_REFUSAL, NULL) ? FAULT_REFUSAL : FAULT_NONE;
    *out = NULL;
    if (diagnosis != FAULT_NONE)
        return SQL_ERROR;
    SQLRETURN result = __real_SQLAllocHandle(type, parent, out);
    open_handles += SQL_SUCCEEDED(result);
    return result;
}

WRAP(SQLRETURN, SQLFreeHandle, (SQLSMALLINT type, SQLHANDLE handle))
{
    forget_text(handle);
    SQLRETURN result = __real_SQLFreeHandle(type, handle);
    /* Newer psqlODBC frees a statement of a closed connection, and then reports a failure. */
    open_handles -= type == SQL_HANDLE_STMT || SQL_SUCCEEDED(result);
    return result;
}

WRAP(SQLRETURN, SQLGetDiagRec, (SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT record, SQLCHAR *state,
                                SQLINTEGER *native, SQLCHAR *text, SQLSMALLINT room, SQLSMALLINT *out_size))
{
    enum { SQLITE_IO_ERROR = 10 };
    if (diagnosis == FAULT_NONE)
        return __real_SQLGetDiagRec(type, handle, record, state, native, text, room, out_size);
    memcpy(state, diagnosis == FAULT_LOST_REPLY ? "08S01" : "HY000", SQL_SQLSTATE_SIZE + 1);
    *native = diagnosis == FAULT_LOST_REPLY ? SQLITE_IO_ERROR : 0;
    *out_size = (SQLSMALLINT)snprintf((char *)text, (size_t)room, "an injected fault");
    return SQL_SUCCESS;
}
// clang-format on

/* Jansson is a shared library, which --wrap does not reach. */
__attribute__((constructor)) static void wrap_jansson(void)
{
    json_set_alloc_funcs(__wrap_malloc, free);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
