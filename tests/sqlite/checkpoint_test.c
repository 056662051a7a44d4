/* A writer that restarts the log just after a checkpoint has read the log's header. SQLite before 3.51.3 then
 * takes the next commits' frames for copied, and no checkpoint copies them. */
#include <pthread.h>
#include <stdlib.h>

#include "own.h"

static sqlite3_io_methods methods;
static void (*in_the_gap)(void);
static const char *queue;

/* SQLite calls this right after it has read a header that is new to the connection. */
static int unfetch(sqlite3_file *file, sqlite3_int64 offset, void *page)
{
    void (*act)(void) = in_the_gap;
    (void)file;
    (void)offset;
    (void)page;
    in_the_gap = NULL;
    if (act != NULL)
        act();
    return SQLITE_OK;
}

static void checkpoint(own_sqlite own)
{
    RM_EXPECT_INT(OWN_CALL(own, sqlite3_wal_checkpoint_v2, own.connection, "main", SQLITE_CHECKPOINT_PASSIVE,
                           NULL, NULL),
                  SQLITE_OK);
}

/* Leaves a long log that has been copied whole, and so may be restarted, and runs a checkpoint on that.
 * Somebody is to send during it, and again after it. */
static void checkpoint_around(void (*act)(void))
{
    own_sqlite slow = open_with_shared_sqlite(), other = open_with_shared_sqlite();
    sqlite3_file *file = NULL;
    own_run(slow, "SELECT count(*) FROM sqlite_master");
    own_run(other, "CREATE TABLE padding AS SELECT zeroblob(200000) AS bytes");
    checkpoint(other);
    RM_EXPECT_INT(
        OWN_CALL(slow, sqlite3_file_control, slow.connection, "main", SQLITE_FCNTL_FILE_POINTER, &file), 0);
    methods = *file->pMethods;
    methods.xUnfetch = unfetch;
    file->pMethods = &methods;
    in_the_gap = act;
    checkpoint(slow);
    RM_EXPECT(in_the_gap == NULL);
    act();

    own_run(other, "INSERT INTO padding VALUES (zeroblob(1000000))");
    checkpoint(other);
    own_run(other, "INSERT INTO padding VALUES (0)");
    own_close(slow);
    own_close(other);
}

static void prepare(void)
{
    RM_ONLY_IF(fx_on("sqlite"));
    fx_use_own_store();
    queue = shared_queue();
    fx_connection();
}

static void wait_for_the_parent(void)
{
    static int turn;
    fx_say("send %d", ++turn);
    fx_listen();
}

RM_CHILD(checkpoint_without_the_library)
{
    checkpoint_around(wait_for_the_parent);
}

RM_TEST(a_send_survives_the_checkpoint_of_a_program_without_the_library)
{
    prepare();
    fx_process *program = fx_spawn(checkpoint_without_the_library, "%s", "");
    for (int turn = 1; turn <= 2; turn++) {
        fx_await(program, fx_format("send %d", turn));
        fx_put(queue, "sent");
        fx_write_input(program, "sent\n");
    }
    RM_EXPECT_INT(fx_wait(program), 0);
    expect_depth_elsewhere(queue, 2);
}

static void *send_on_own_connection(void *unused)
{
    own_sqlite own = open_with_shared_sqlite();
    own_run(own, sql_send(queue, "'sent'"));
    own_close(own);
    return unused;
}

RM_CHILD(send_without_the_library)
{
    queue = argument;
    send_on_own_connection(NULL);
}

static void send_from_another_program(void)
{
    RM_EXPECT_INT(fx_wait(fx_spawn(send_without_the_library, "%s", queue)), 0);
}

RM_TEST(a_checkpoint_loses_no_send_of_a_program_without_the_library)
{
    prepare();
    checkpoint_around(send_from_another_program);
    expect_depth_elsewhere(queue, 2);
}

static void send_from_another_thread(void)
{
    pthread_t thread;
    RM_EXPECT_INT(pthread_create(&thread, NULL, send_on_own_connection, NULL), 0);
    pthread_join(thread, NULL);
}

RM_TEST(two_of_the_programs_own_connections_lose_no_send_between_them)
{
    prepare();
    checkpoint_around(send_from_another_thread);
    expect_depth_elsewhere(queue, 2);
}

static int read_int(void *out, int count, char **values, char **names)
{
    (void)count;
    (void)names;
    *(int *)out = (int)strtol(values[0], NULL, 10);
    return 0;
}

RM_TEST(the_log_still_restarts_and_the_program_can_still_empty_it)
{
    prepare();
    own_sqlite own = open_with_shared_sqlite();
    int long_log = 0, short_log = 0, is_busy = -1;
    own_run(own, sql_send(queue, "zeroblob(200000)"));
    OWN_CALL(own, sqlite3_wal_checkpoint_v2, own.connection, "main", SQLITE_CHECKPOINT_PASSIVE, &long_log,
             NULL);
    fx_put(queue, "small");
    OWN_CALL(own, sqlite3_wal_checkpoint_v2, own.connection, "main", SQLITE_CHECKPOINT_PASSIVE, &short_log,
             NULL);
    RM_EXPECT(short_log > 0 && short_log < long_log);
    own_run(own, "PRAGMA busy_timeout = 20000");
    RM_EXPECT_INT(OWN_CALL(own, sqlite3_exec, own.connection, "PRAGMA wal_checkpoint(TRUNCATE)", read_int,
                           &is_busy, NULL),
                  SQLITE_OK);
    RM_EXPECT_INT(is_busy, 0);
    own_close(own);
}
