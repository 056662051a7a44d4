/* The library as a quiet guest: NULL arguments, fork, and closes that race with use. */
#include <rm/xa.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define REFUSED(call) RM_EXPECT_STATUS(call, RM_INVALID)

RM_UNIT_TEST(null_handles_are_refused_and_null_frees_do_nothing)
{
    rm_session *session = NULL;
    rm_sender *sender = NULL;
    rm_receiver *receiver = NULL;
    rm_browser *browser = NULL;
    rm_requestor *requestor = NULL;
    rm_handler *handler = NULL;
    rm_message *message = NULL;
    SQLHANDLE handle = NULL;
    const char *text = NULL;
    REFUSED(rm_connection_open("memory:", NULL));
    REFUSED(rm_connection_start(NULL));
    REFUSED(rm_connection_stop(NULL));
    REFUSED(rm_connection_close(NULL));
    REFUSED(rm_connection_set_client_id(NULL, "id"));
    REFUSED(rm_connection_set_exception_listener(NULL, NULL, NULL));
    REFUSED(rm_queue_create(NULL, "q", NULL));
    REFUSED(rm_queue_create_temporary(NULL, &text));
    REFUSED(rm_session_open(NULL, RM_TRANSACTED, &session));
    REFUSED(rm_session_open_xa(NULL, NULL, &session));
    REFUSED(rm_session_commit(NULL));
    REFUSED(rm_session_close(NULL));
    REFUSED(rm_session_odbc(NULL, &handle));
    REFUSED(rm_session_postpone(NULL, 1));
    REFUSED(rm_message_acknowledge(NULL));
    REFUSED(rm_sender_open(NULL, "q", &sender));
    REFUSED(rm_sender_send(NULL, new_text("m")));
    REFUSED(rm_sender_set_priority(NULL, 1));
    REFUSED(rm_receiver_open(NULL, "q", NULL, &receiver));
    REFUSED(rm_receiver_receive(NULL, 0, &message));
    REFUSED(rm_receiver_set_listener(NULL, note_text, NULL));
    REFUSED(rm_browser_open(NULL, "q", NULL, &browser));
    REFUSED(rm_browser_next(NULL, &message));
    REFUSED(rm_requestor_open(NULL, "q", &requestor));
    REFUSED(rm_requestor_request(NULL, new_text("m"), 0, &message));
    REFUSED(rm_handler_start(NULL, "q", note_text, NULL, NULL, &handler));
    REFUSED(rm_handler_stop(NULL, 0));
    rm_connection_free(NULL);
    rm_session_free(NULL);
    rm_sender_free(NULL);
    rm_receiver_free(NULL);
    rm_browser_free(NULL);
    rm_requestor_free(NULL);
    rm_handler_free(NULL);
}

RM_TEST(bad_arguments_are_refused_by_name)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED), *other = NULL;
    rm_sender *sender = fx_sender(session, queue);
    rm_message *message = NULL;
    rm_handler *handler = NULL;
    SQLHSTMT statement = NULL;
    RM_EXPECT_ERROR(rm_session_open(fx_connection(), (rm_session_mode)7, &other), RM_INVALID, "mode");
    RM_EXPECT_ERROR(rm_session_open_odbc(fx_connection(), NULL, &other), RM_INVALID, "handle");
    RM_EXPECT_ERROR(rm_session_prepare(session, NULL, &statement), RM_INVALID, "sql");
    RM_EXPECT_ERROR(rm_session_hand_back(session, 1), RM_INVALID, "0 are unacknowledged");
    RM_EXPECT_ERROR(rm_session_postpone(session, 1), RM_ILLEGAL_STATE, "callback");
    RM_EXPECT_ERROR(rm_sender_send(sender, NULL), RM_INVALID, "message");
    RM_EXPECT_ERROR(rm_receiver_receive(fx_receiver(session, queue), -2, &message), RM_INVALID, "timeout");

    rm_send_options send = RM_SEND_OPTIONS_INIT;
    send.delay_ms = INT64_MAX;
    RM_EXPECT_ERROR(rm_sender_send_with(sender, new_text("m"), &send), RM_INVALID, "delay");
    send.size = 0;
    RM_EXPECT_ERROR(rm_sender_send_with(sender, new_text("m"), &send), RM_INVALID, "_INIT");

    rm_connection *connection = fx_connection();
    rm_handler_options options = RM_HANDLER_OPTIONS_INIT;
    RM_EXPECT_ERROR(rm_handler_start(connection, queue, NULL, NULL, NULL, &handler), RM_INVALID, "listener");
    RM_EXPECT_STATUS(rm_handler_start(connection, "absent", note_text, NULL, NULL, &handler), RM_NOT_FOUND);
    options.selector = "a = = 1";
    RM_EXPECT_STATUS(rm_handler_start(connection, queue, note_text, NULL, &options, &handler),
                     RM_BAD_SELECTOR);
    options.concurrency = 0;
    RM_EXPECT_ERROR(rm_handler_start(connection, queue, note_text, NULL, &options, &handler), RM_INVALID,
                    "concurrency");
    RM_EXPECT(handler == NULL);
}

static void ignore_exception(rm_status status, const char *text, void *context)
{
    (void)status, (void)text, (void)context;
}

/* ThreadSanitizer cannot follow a child that starts threads after a fork. */
#if defined(__SANITIZE_THREAD__)
#define CHILD_MAY_CONNECT false
#else
#define CHILD_MAY_CONNECT true
#endif

RM_TEST(a_forked_child_may_free_but_not_use_what_it_inherited)
{
    const char *queue = fx_queue(), *handled = fx_queue(), *out = fx_queue(), *table = fx_table();
    fx_put(queue, "held");
    rm_connection *connection = fx_connection();
    RM_EXPECT_OK(rm_connection_set_exception_listener(connection, ignore_exception, NULL));
    rm_handler *handler = start_handler(handled, note_text, NULL, NULL);
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, out);
    rm_receiver *receiver = fx_receiver(session, queue);
    rm_message *message = fx_receive(receiver);
    insert_row(lent_handle(session), table, 1);
    RM_EXPECT_OK(rm_transaction_begin());

    pid_t child = fork();
    RM_EXPECT(child >= 0);
    if (child == 0) {
        RM_EXPECT_ERROR(rm_session_commit(session), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_ERROR(rm_sender_send(sender, message), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_ERROR(rm_message_acknowledge(message), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_ERROR(rm_receiver_close(receiver), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_ERROR(rm_handler_stop(handler, 0), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_ERROR(rm_connection_close(connection), RM_ILLEGAL_STATE, "fork");
        RM_EXPECT_STATUS(rm_transaction_commit(), RM_ILLEGAL_STATE);
        rm_receiver_free(receiver);
        rm_connection_free(connection);
        rm_message_free(message);
        if (CHILD_MAY_CONNECT && fx_database()->server) {
            RM_EXPECT_OK(rm_connection_open(NULL, &connection));
            fx_send(fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), out), "child");
            rm_connection_free(connection);
        }
        _exit(0);
    }
    int status = -1;
    RM_EXPECT(waitpid(child, &status, 0) == child);
    RM_EXPECT_INT(status, 0);

    RM_EXPECT_OK(rm_transaction_rollback());
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_INT(fx_depth(queue), 0);
    RM_EXPECT_INT(count_rows(table), 1);
    RM_EXPECT_INT(fx_depth(out), CHILD_MAY_CONNECT && fx_database()->server);
    fx_put(handled, "still");
    EXPECT_NOTES("still");
}

typedef struct race {
    rm_connection *connection;
    const char *queue;
    atomic_int commits;
} race;

/* Moves the queue's first message to its end, again and again, so the depth never changes. */
static void rotate_until_closed(void *argument)
{
    race *shared = argument;
    rm_status status = RM_OK;
    while (status == RM_OK || status == RM_NO_MESSAGE) {
        rm_session *session = NULL;
        rm_sender *sender = NULL;
        rm_receiver *receiver = NULL;
        rm_message *message = NULL;
        status = rm_session_open(shared->connection, RM_TRANSACTED, &session);
        if (status == RM_OK)
            status = rm_sender_open(session, shared->queue, &sender);
        if (status == RM_OK)
            status = rm_receiver_open(session, shared->queue, NULL, &receiver);
        if (status == RM_OK)
            status = rm_receiver_receive(receiver, RM_WAIT_FOREVER, &message);
        if (status == RM_OK)
            status = rm_sender_send(sender, message);
        if (status == RM_OK)
            status = rm_session_commit(session);
        shared->commits += status == RM_OK;
        rm_message_free(message);
        rm_session_free(session);
    }
    RM_EXPECT_STATUS(status, RM_ILLEGAL_STATE);
}

static void close_connection(void *connection)
{
    RM_EXPECT_OK(rm_connection_close(connection));
}

static rm_status send_back(rm_session *session, rm_message *message, void *queue)
{
    rm_sender *sender = fx_sender(session, queue);
    rm_status status = rm_sender_send(sender, message);
    rm_sender_free(sender);
    return status;
}

RM_TEST(stopping_and_closing_under_busy_threads_loses_nothing)
{
    const char *queue = fx_queue();
    put_all(queue, "a b c");
    for (int round = 0; round < 3; round++) {
        race shared = {.connection = fx_connect(fx_url()), .queue = queue};
        rm_handler *handler = NULL;
        RM_EXPECT_OK(rm_handler_start(shared.connection, queue, send_back, (void *)queue, NULL, &handler));
        task *tasks[5];
        for (size_t i = 0; i < 4; i++)
            tasks[i] = start_task(rotate_until_closed, &shared);
        for (int commits = 5; commits <= 20; commits += 5) {
            RM_WAIT_UNTIL(shared.commits >= commits);
            RM_EXPECT_OK(rm_connection_stop(shared.connection));
            RM_EXPECT_OK(rm_connection_start(shared.connection));
        }
        tasks[4] = start_task(close_connection, shared.connection);
        close_connection(shared.connection);
        for (size_t i = 0; i < 5; i++)
            finish_task(tasks[i]);
        RM_EXPECT_INT(fx_depth(queue), 3);
    }
}

/* Of those that began after the administrator's, and so are this test's. */
static int64_t server_connections(void)
{
    return fx_sql_int(
        NULL,
        fx_on("mysql")
            ? "SELECT count(*) FROM information_schema.processlist "
              "WHERE user = 'rm_application' AND id > connection_id()"
            : "SELECT count(*) FROM pg_stat_activity WHERE usename = 'rm_application' AND backend_start > "
              "(SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())");
}

RM_TEST(close_releases_the_database_connections)
{
    RM_ONLY_IF(fx_database()->server && !fx_behind_pooler());
    RM_EXPECT_INT(server_connections(), 0);
    const char *queue = fx_queue();
    /* MySQL takes seconds to notice that the doorbell's sleeper has hung up. */
    rm_connection *connection = connect_with(fx_on("mysql") ? "doorbell=off" : "doorbell=on");
    rm_handler *handler = NULL;
    RM_EXPECT_OK(rm_handler_start(connection, queue, note_text, NULL, NULL, &handler));
    lent_handle(session_on(connection, RM_TRANSACTED));
    RM_WAIT_UNTIL(server_connections() >= 3);
    RM_EXPECT_OK(rm_connection_close(connection));
    RM_EXPECT_OK(rm_connection_close(fx_connection()));
    RM_WAIT_UNTIL(server_connections() == 0);
}

/* So that a function can clean up before its caller reads why it failed. The queue is gone, which gives the
 * returns of what was received something to stumble over. */
RM_TEST(freeing_keeps_the_last_error)
{
    const char *queue = fx_queue();
    rm_connection *connection = NULL;
    rm_requestor *requestor = NULL;
    rm_handler *handler = NULL;
    put_all(queue, "a b");
    RM_EXPECT_OK(rm_connection_open(NULL, &connection));
    RM_EXPECT_OK(rm_connection_start(connection));
    rm_session *session = session_on(connection, RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    fx_receive(receiver);
    fx_receive(fx_receiver(session_on(connection, RM_CLIENT_ACKNOWLEDGE), queue));
    RM_EXPECT_OK(rm_requestor_open(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue, &requestor));
    RM_EXPECT_OK(rm_handler_start(connection, fx_queue(), note_text, NULL, NULL, &handler));
    RM_EXPECT_OK(rm_queue_delete(fx_connection(), queue, true));

    rm_fail(RM_FAILED, "the cause");
    rm_receiver_free(receiver);
    rm_session_free(session);
    rm_requestor_free(requestor);
    rm_handler_free(handler);
    rm_connection_free(connection);
    RM_EXPECT_TEXT(rm_last_error(), "the cause");
}
