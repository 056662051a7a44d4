#include "server/rival.h"

#include <execinfo.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "server/common.h"

enum { MOST_FRAMES = 64, MOST_PATHS = 2000, BLOCKED_AFTER_MS = 25 };

static _Thread_local bool armed;
static struct {
    trouble wanted;
    atomic_bool hurries_timeouts;
    SQLHDBC handle;
    const char *own_id, *ballast;
    const char *take_free_locks, *wait_for_all_locks;
    pthread_t thread;
    atomic_bool statement_ended, thread_ended;
    uint64_t paths[MOST_PATHS];
    size_t path_count;
    int hits;
} rival;

static bool is_new_path(void)
{
    void *frames[MOST_FRAMES];
    uint64_t path = 0;
    for (int i = 0, count = backtrace(frames, MOST_FRAMES); i < count; i++)
        path = (path ^ (uintptr_t)frames[i]) * 1099511628211U;
    for (size_t i = 0; i < rival.path_count; i++)
        if (rival.paths[i] == path)
            return false;
    RM_EXPECT(rival.path_count < MOST_PATHS);
    rival.paths[rival.path_count++] = path;
    return true;
}

/* A whole table where the library has not been yet, and otherwise its rows. */
static void plan_postgresql(const char *schema)
{
    const char *loop =
        fx_format("DO $$ DECLARE t regclass; BEGIN FOR t IN SELECT oid FROM pg_class WHERE relkind = 'r' "
                  "AND relnamespace = '%s'::regnamespace LOOP",
                  schema);
    rival.take_free_locks =
        fx_format("%s BEGIN EXECUTE format('LOCK %%s IN EXCLUSIVE MODE NOWAIT', t); EXCEPTION WHEN "
                  "lock_not_available THEN "
                  "EXECUTE format('SELECT FROM %%s FOR UPDATE SKIP LOCKED', t); END; END LOOP; END $$",
                  loop);
    rival.wait_for_all_locks =
        fx_format("%s EXECUTE format('LOCK %%s IN EXCLUSIVE MODE', t); END LOOP; END $$", loop);
    rival.own_id = fx_format("SELECT %" PRId64 " AS id", fx_sql_int(rival.handle, "SELECT pg_backend_pid()"));
    /* Whoever looks first is the victim. */
    fx_sql(rival.handle, "SET deadlock_timeout = '1h'");
    reload_with("deadlock_timeout", "10ms");
}

/* Under REPEATABLE READ, which locks the gaps too. */
static void plan_mysql(void)
{
    const char *calls[] = {"", ""};
    fx_sql(rival.handle, "SET SESSION group_concat_max_len = 100000");
    for (int waits = 0; waits < 2; waits++) {
        fx_sql(rival.handle,
               "SELECT CONCAT('DO ', GROUP_CONCAT(CONCAT('(SELECT count(*) FROM ', table_name, ' USE INDEX "
               "() FOR UPDATE%s)'))) "
               "INTO @locks FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name "
               "LIKE 'rm%%' "
               "AND table_type = 'BASE TABLE'",
               waits ? "" : " SKIP LOCKED");
        fx_sql(rival.handle, "SET @locks%d = @locks", waits);
        fx_sql(rival.handle,
               "CREATE PROCEDURE lock_%d() BEGIN PREPARE locks FROM @locks%d; EXECUTE locks; END", waits,
               waits);
        calls[waits] = fx_format("CALL lock_%d()", waits);
    }
    rival.take_free_locks = calls[0];
    rival.wait_for_all_locks = calls[1];
    rival.own_id = fx_format("SELECT %" PRId64 " AS id", fx_sql_int(rival.handle, "SELECT CONNECTION_ID()"));
    /* The lighter transaction is the victim. */
    rival.ballast =
        fx_format("INSERT INTO %s (id) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE "
                  "i < 200) SELECT i FROM n",
                  fx_table());
}

void rival_begin(trouble wanted)
{
    rival.wanted = wanted;
    rival.handle = fx_odbc_connect(fx_default_store()->admin_odbc);
    if (fx_on("postgresql"))
        plan_postgresql(fx_default_store()->name);
    else
        plan_mysql();
    rival.hurries_timeouts = wanted == LOCK_TIMEOUT && fx_on("mysql") && !fx_on_mysql_itself();
    armed = true;
}

int rival_end(void)
{
    armed = false;
    rival.hurries_timeouts = false;
    return rival.hits;
}

static bool comes_true_soon(const atomic_bool *flag)
{
    for (int64_t end = test_now_ms() + BLOCKED_AFTER_MS; !*flag && test_now_ms() < end;)
        test_sleep_ms(1);
    return *flag;
}

static void *make_trouble(void *unused)
{
    const char *waiters = fx_format("%s AND %s", sessions_of("rm_application"),
                                    fx_on("postgresql") ? "wait_event_type = 'Lock'" : "command <> 'Sleep'");
    if (rival.wanted == DEADLOCK)
        fx_try_sql(rival.handle, "%s", rival.wait_for_all_locks);
    while (rival.wanted == CANCEL && !comes_true_soon(&rival.statement_ended))
        cancel_statements(waiters);
    rival.thread_ended = true;
    return unused;
}

static void let_go(void)
{
    rival.statement_ended = true;
    while (!comes_true_soon(&rival.thread_ended))
        cancel_statements(rival.own_id);
    RM_EXPECT(pthread_join(rival.thread, NULL) == 0);
    fx_sql(rival.handle, "ROLLBACK");
}

/* Whether the rival is in the way. For a deadlock it must itself be waiting for the library. */
static bool get_in_the_way(void)
{
    if (!armed || !is_new_path())
        return false;
    armed = false;
    fx_sql(rival.handle, "START TRANSACTION");
    if (rival.wanted == DEADLOCK && rival.ballast != NULL)
        fx_sql(rival.handle, "%s", rival.ballast);
    fx_sql(rival.handle, "%s", rival.take_free_locks);
    rival.statement_ended = false;
    rival.thread_ended = false;
    RM_EXPECT(pthread_create(&rival.thread, NULL, make_trouble, NULL) == 0);
    if (rival.wanted != DEADLOCK || !comes_true_soon(&rival.thread_ended))
        return true;
    let_go();
    armed = true;
    return false;
}

static SQLRETURN take_note(bool was_in_the_way, SQLHSTMT statement, SQLRETURN result)
{
    static const char *const states[] = {[LOCK_TIMEOUT] = "55P03", [DEADLOCK] = "40P01", [CANCEL] = "57014"};
    static const int codes[] = {[LOCK_TIMEOUT] = 1205, [DEADLOCK] = 1213, [CANCEL] = 1317};
    if (!was_in_the_way)
        return result;
    char state[6] = "";
    SQLINTEGER code = 0;
    SQLSMALLINT size;
    if (result == SQL_ERROR)
        SQLGetDiagRec(SQL_HANDLE_STMT, statement, 1, (SQLCHAR *)state, &code, NULL, 0, &size);
    rival.hits += strcmp(state, states[rival.wanted]) == 0 || code == codes[rival.wanted];
    let_go();
    armed = true;
    return result;
}

/* The library's shortest wait is a second, where MariaDB can do with none. */
static SQLCHAR *hurry(SQLCHAR *sql)
{
    const char *setting = "innodb_lock_wait_timeout = ", *at = strstr((char *)sql, setting);
    if (!rival.hurries_timeouts || at == NULL)
        return sql;
    char *changed = fx_format("%s", (char *)sql);
    changed[at - (char *)sql + strlen(setting)] = '0';
    return (SQLCHAR *)changed;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
SQLRETURN __real_SQLExecute(SQLHSTMT statement);
SQLRETURN __wrap_SQLExecute(SQLHSTMT statement);
SQLRETURN __real_SQLPrepare(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size);
SQLRETURN __wrap_SQLPrepare(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size);
SQLRETURN __real_SQLExecDirect(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size);
SQLRETURN __wrap_SQLExecDirect(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size);

/* With no wait at all, MariaDB fails the commit after a row was skipped. */
SQLRETURN __wrap_SQLPrepare(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size)
{
    if (rival.hurries_timeouts && strstr((char *)sql, "SKIP LOCKED") != NULL)
        sql = (SQLCHAR *)fx_format("SET STATEMENT innodb_lock_wait_timeout = 1 FOR %s", (char *)sql);
    return __real_SQLPrepare(statement, sql, size);
}

SQLRETURN __wrap_SQLExecute(SQLHSTMT statement)
{
    bool in_the_way = get_in_the_way();
    return take_note(in_the_way, statement, __real_SQLExecute(statement));
}

SQLRETURN __wrap_SQLExecDirect(SQLHSTMT statement, SQLCHAR *sql, SQLINTEGER size)
{
    bool in_the_way = get_in_the_way();
    return take_note(in_the_way, statement, __real_SQLExecDirect(statement, hurry(sql), size));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
