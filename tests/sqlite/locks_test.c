/* The library's locks and the application's hold against each other, whatever else the process does. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "own.h"

static void use_sqlite(void)
{
    RM_ONLY_IF(fx_on("sqlite"));
    fx_use_own_store();
}

/* As a program does that copies its folder. */
static void open_and_close_the_files(void)
{
    for (const char *const *end = FX_ARGV("", "-wal", "-shm", "-rmsg"); *end != NULL; end++) {
        int descriptor = open(fx_format("%s%s", fx_default_store()->name, *end), O_RDONLY | O_CLOEXEC);
        if (descriptor >= 0)
            close(descriptor);
    }
}

RM_CHILD(try_to_write)
{
    own_sqlite own = open_with_shared_sqlite();
    fx_say("%s", own_try(own, "BEGIN IMMEDIATE") == SQLITE_BUSY ? "locked out" : "got in");
    own_close(own);
}

static void expect_other_writers_to_be_locked_out(void)
{
    fx_process *writer = fx_spawn(try_to_write, "%s", "");
    RM_EXPECT_INT(fx_wait(writer), 0);
    RM_EXPECT_TEXT(fx_output(writer), "locked out\n");
}

RM_TEST(a_second_sqlite_that_closes_the_file_takes_no_commit_with_it)
{
    use_sqlite();
    const char *queue = fx_queue();
    fx_put(queue, "before");
    own_sqlite own = open_with_second_sqlite();
    own_run(own, "SELECT count(*) FROM sqlite_master");
    own_close(own);
    fx_put(queue, "after");
    expect_depth_elsewhere(queue, 2);
}

RM_TEST(closing_the_files_lets_no_other_process_delete_the_log)
{
    use_sqlite();
    const char *queue = fx_queue();
    fx_put(queue, "before");
    open_and_close_the_files();
    expect_depth_elsewhere(queue, 1);
    fx_put(queue, "after");
    expect_depth_elsewhere(queue, 2);
}

static void expect_one_writer_at_a_time(void)
{
    const char *queue = shared_queue();
    rm_session *session = session_on(fx_connect(fx_url_with(fx_url(), "lock_timeout=50ms")), RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    own_sqlite own = open_with_second_sqlite();
    SQLHDBC lent = NULL;

    RM_EXPECT_OK(rm_session_odbc(session, &lent));
    fx_send(sender, "the library's");
    RM_EXPECT_INT(own_try(own, sql_send(queue, "'refused'")), SQLITE_BUSY);
    own_close(own);
    open_and_close_the_files();
    expect_other_writers_to_be_locked_out();
    RM_EXPECT_OK(rm_session_commit(session));

    own = open_with_second_sqlite();
    own_run(own, "BEGIN");
    own_run(own, sql_send(queue, "'the program''s'"));
    RM_EXPECT_STATUS(rm_session_odbc(session, &lent), RM_TIMEOUT);
    own_run(own, "COMMIT");
    own_close(own);
    expect_depth_elsewhere(queue, 2);
}

RM_TEST(the_library_and_a_second_sqlite_never_write_at_once)
{
    use_sqlite();
    expect_one_writer_at_a_time();
}

RM_TEST(the_library_and_a_second_sqlite_never_write_at_once_with_a_rollback_journal)
{
    use_sqlite();
    own_sqlite own = open_with_shared_sqlite();
    own_run(own, "PRAGMA journal_mode = DELETE");
    own_close(own);
    expect_one_writer_at_a_time();
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    RM_EXPECT(folder != NULL);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static void connect_and_free(const char *url)
{
    rm_connection *connection = NULL;
    RM_EXPECT_OK(rm_connection_open(url, &connection));
    rm_connection_free(connection);
}

RM_TEST(the_library_closes_without_dropping_a_second_sqlites_locks)
{
    use_sqlite();
    const char *queue = shared_queue(), *by_odbc = fx_format("odbc:%s", fx_default_store()->odbc);
    int at_first = open_descriptors();
    own_sqlite own = open_with_second_sqlite();
    own_run(own, "BEGIN");
    own_run(own, sql_send(queue, "'before'"));

    connect_and_free(fx_url());
    int while_locked = open_descriptors();
    for (int i = 0; i < 5; i++)
        connect_and_free(i % 2 == 0 ? by_odbc : fx_url());
    RM_EXPECT_INT(open_descriptors(), while_locked);
    expect_other_writers_to_be_locked_out();
    own_run(own, "COMMIT");
    expect_depth_elsewhere(queue, 1);
    own_run(own, sql_send(queue, "'after'"));
    expect_depth_elsewhere(queue, 2);

    own_close(own);
    connect_and_free(fx_url());
    RM_EXPECT_INT(open_descriptors(), at_first);
}

RM_CHILD(fork_in_a_transaction)
{
    SQLHDBC lent = NULL;
    RM_EXPECT_OK(rm_session_odbc(fx_session(RM_TRANSACTED), &lent));
    int ended[2];
    char byte;
    RM_EXPECT(pipe(ended) == 0);
    if (fork() == 0) {
        close(ended[1]);
        fx_say("forked");
        bool is_orphan = read(ended[0], &byte, 1) == 0;
        /* ThreadSanitizer cannot follow a child that starts threads after a fork. */
#if !defined(__SANITIZE_THREAD__)
        fx_send(fx_sender(session_on(fx_connect(fx_url()), RM_AUTO_ACKNOWLEDGE), argument), "the child's");
#endif
        fx_say("%s", is_orphan ? "done" : "failed");
        pause();
        _exit(0);
    }
    pause();
}

RM_TEST(a_forked_child_keeps_none_of_its_parents_locks)
{
    use_sqlite();
    const char *queue = fx_queue();
    fx_process *parent = fx_spawn(fork_in_a_transaction, "%s", queue);
    fx_await(parent, "forked");
    fx_kill(parent);
    fx_put(queue, "the test's");
    RM_WAIT_UNTIL(strstr(fx_output(parent), "done") != NULL);
}
