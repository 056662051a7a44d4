/* What is an outage, which counts against no message, and what is not. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "mysql/mysql_driver.h"
#include "server/common.h"

static const char *url_of(const char *user, const char *settings)
{
    return fx_url_with(url_as(fx_format("%s:%s", user, fx_default_store()->password)), settings);
}

static void limit_connections(const char *user, int most)
{
    fx_sql(NULL,
           fx_on("mysql") ? "ALTER USER %s WITH MAX_USER_CONNECTIONS %d"
                          : "ALTER ROLE %s CONNECTION LIMIT %d",
           user, most);
}

RM_TEST(a_refused_login_is_told_from_an_outage_in_any_language)
{
    RM_ONLY_IF(has_own_sessions());
    restart_with(fx_on("mysql") ? "lc_messages = ja_JP" : in_japanese());
    const char *user = new_account();
    RM_EXPECT_STATUS(try_open(url_as(fx_format("%s:wrong", user))), RM_DENIED);
    /* Not every build of PostgreSQL has translations. */
    if (getenv("RM_TEST_POSTGRESQL") == NULL)
        RM_EXPECT_CONTAINS(rm_last_error(), fx_on("mysql") ? "拒否" : "パスワード");
    const char *admin = fx_default_store()->admin_url;
    RM_EXPECT_STATUS(try_open(fx_format("%.*s/absent", (int)(strrchr(admin, '/') - admin), admin)),
                     RM_BAD_SETUP);
    limit_connections(user, 1);
    fx_connect(url_of(user, ""));
    RM_EXPECT_STATUS(try_open(url_of(user, "")), RM_UNAVAILABLE);
    RM_EXPECT_STATUS(try_open(url_of(user, fx_format("host=127.0.0.1:%d", fx_free_port()))), RM_UNAVAILABLE);
}

RM_TEST(mysqls_limits_and_offline_mode_are_outages)
{
    RM_ONLY_IF(fx_on("mysql"));
    restart_with("max_user_connections = 2");
    const char *url = url_of(new_account(), "");
    fx_connect(url);
    fx_connect(url);
    RM_EXPECT_ERROR(try_open(url), RM_UNAVAILABLE, "max_user_connections");
    if (fx_on_mysql_itself()) {
        fx_sql(NULL, "SET GLOBAL offline_mode = ON");
        RM_EXPECT_ERROR(try_open(fx_url()), RM_UNAVAILABLE, "offline");
    }
}

RM_TEST(read_only_is_understood_as_a_number_and_as_a_word)
{
    RM_ONLY_IF(fx_on("mysql"));
    const char *const values[] = {"0", "'OFF'", "1", "'ON'", "'NO_LOCK_NO_ADMIN'"};
    for (size_t i = 0; i < COUNT(values); i++)
        RM_EXPECT_INT(fx_sql_int(NULL, "SELECT " RMI_MYSQL_IS_OFF("%s"), values[i]), i < 2);
}

typedef struct job {
    const char *sql;
    bool by_library; /* otherwise it only sees that the callback has failed */
    atomic_int calls, successes;
    _Atomic rm_status last_status;
    void (*before_first)(void);
} job;

static rm_status run_job(rm_session *session, rm_message *message, void *context)
{
    (void)message;
    job *work = context;
    SQLHSTMT statement = NULL;
    rm_status status = rm_session_prepare(session, work->sql, &statement);
    if (status == RM_OK && work->calls == 0 && work->before_first != NULL)
        work->before_first();
    if (status == RM_OK && work->by_library)
        status = rm_session_execute(session, statement);
    else if (status == RM_OK && !SQL_SUCCEEDED(SQLExecute(statement)))
        status = RM_FAILED;
    work->last_status = status;
    work->successes += status == RM_OK;
    work->calls++;
    return status;
}

/* One failure makes a dead letter, in @p out_dead. */
static const char *new_strict_queue(const char **out_dead)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_deliveries = 1;
    options.backout_queue = *out_dead = fx_queue();
    return fx_queue_with(&options);
}

static rm_handler *start_handler(const char *url, const char *queue, job *work, int concurrency,
                                 rm_connection **out)
{
    rm_connection *connection = fx_connect(url);
    if (out != NULL)
        *out = connection;
    rm_handler *handler = NULL;
    rm_handler_options options = RM_HANDLER_OPTIONS_INIT;
    options.concurrency = concurrency;
    options.backoff_first_ms = options.backoff_max_ms = 10;
    RM_EXPECT_OK(rm_handler_start(connection, queue, run_job, work, &options, &handler));
    return handler;
}

static void expect_counted(const char *sql)
{
    const char *dead, *queue = new_strict_queue(&dead);
    job work = {.sql = sql, .by_library = true};
    rm_handler *handler = start_handler(fx_url(), queue, &work, 1, NULL);
    fx_put(queue, "job");
    RM_WAIT_UNTIL(fx_depth(dead) == 1 || work.calls > 1);
    rm_handler_free(handler);
    RM_EXPECT_STATUS(work.last_status, RM_DATABASE_ERROR);
    RM_EXPECT_INT(work.calls, 1);
}

RM_TEST(the_applications_own_error_counts_whatever_its_code)
{
    RM_ONLY_IF(is_on_real_server());
    if (fx_on("postgresql")) {
        expect_counted("SELECT $1::int");
        for (const char *const *state = FX_ARGV("08006", "53300", "25006", "RM001"); *state != NULL; state++)
            expect_counted(fx_format("DO $$ BEGIN RAISE SQLSTATE '%s'; END $$", *state));
        return;
    }
    for (const char *const *code = FX_ARGV("1290", "1040", "31001"); *code != NULL; code++) {
        const char *name = fx_unique("fail");
        fx_sql(NULL, "CREATE PROCEDURE %s() SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = %s", name, *code);
        fx_sql(NULL, "GRANT EXECUTE ON PROCEDURE %s TO rm_application", name);
        expect_counted(fx_format("CALL %s()", name));
    }
}

static void demote(void)
{
    fx_sql(NULL, "SET GLOBAL read_only = 1");
}

RM_TEST(sql_that_meets_a_demoted_server_counts_against_no_message)
{
    RM_ONLY_IF(fx_on("mysql"));
    restart_afterwards();
    for (int by_library = 0; by_library < 2; by_library++) {
        const char *dead, *queue = new_strict_queue(&dead);
        job work = {fx_format("INSERT INTO %s (id) VALUES (1)", fx_table()), by_library,
                    .before_first = demote};
        rm_connection *connection = NULL;
        rm_handler *handler = start_handler(fx_url(), queue, &work, 1, &connection);
        fx_put(queue, "job");
        RM_WAIT_UNTIL(work.calls == 1 && statistics_of(connection).pool_lent == 0);
        RM_EXPECT_STATUS(work.last_status, by_library ? RM_UNAVAILABLE : RM_FAILED);
        fx_sql(NULL, "SET GLOBAL read_only = 0");
        RM_WAIT_UNTIL(fx_depth(queue) == 0);
        rm_handler_free(handler);
        RM_EXPECT_INT(work.successes, 1);
        RM_EXPECT_INT(fx_depth(dead), 0);
    }
}

/* One for the heartbeat, and two that claims and the handlers' SQL must take turns at. */
RM_TEST(a_limit_on_connections_counts_against_no_message)
{
    enum { JOBS = 30 };
    RM_ONLY_IF(has_own_sessions());
    const char *dead, *queue = new_strict_queue(&dead), *user = new_account();
    limit_connections(user, 3);
    job work = {.sql = "SELECT 1", .by_library = true};
    rm_handler *handler = start_handler(url_of(user, "doorbell=off"), queue, &work, 4, NULL);
    put_numbers(queue, JOBS);
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    rm_handler_free(handler);
    RM_EXPECT_INT(fx_depth(dead), 0);
    RM_EXPECT_INT(work.successes, JOBS);
}

RM_TEST(a_rotated_password_file_is_read_again_and_the_gap_is_an_outage)
{
    RM_ONLY_IF(has_own_sessions());
    const char *user = new_account(), *queue = fx_queue();
    fx_write_file("password", fx_default_store()->password);
    rm_session *session =
        session_on(fx_connect(fx_url_with(url_as(user), "password_file=password&reconnect_timeout=0")),
                   RM_AUTO_ACKNOWLEDGE);
    rm_sender *sender = fx_sender(session, queue);
    fx_sql(NULL, "ALTER USER %s %s 'second'", user, fx_on("mysql") ? "IDENTIFIED BY" : "PASSWORD");
    end_sessions(sessions_of(user));
    RM_WAIT_UNTIL(count_sessions(sessions_of(user)) == 0);
    RM_EXPECT_ERROR(rm_sender_send(sender, new_text("early")), RM_UNAVAILABLE, "password");
    fx_write_file("password", "second\n");
    RM_WAIT_UNTIL(rm_sender_send(sender, new_text("late")) == RM_OK);
    RM_EXPECT_INT(fx_depth(queue), 1);
}
