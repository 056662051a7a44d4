/* Mistakes that no status shows, and what the library does about them. */
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

#include "common.h"

static atomic_int warnings;

static void count_warnings(rm_log_level level, const char *line, void *part)
{
    warnings += level == RM_LOG_WARNING && strstr(line, part) != NULL;
}

/* A stopped connection that counts the warnings with @p part in them. The test frees it. */
static rm_connection *connect_counting(const char *part)
{
    rm_connection_options options = RM_CONNECTION_OPTIONS_INIT;
    options.logger = count_warnings;
    options.logger_context = (void *)part;
    rm_connection *connection = NULL;
    RM_EXPECT_OK(rm_connection_open_with(NULL, &options, &connection));
    return connection;
}

static rm_session *open_session(rm_connection *connection, rm_session_mode mode)
{
    rm_session *session = NULL;
    RM_EXPECT_OK(rm_session_open(connection, mode, &session));
    return session;
}

RM_TEST(a_handler_on_a_connection_never_started_is_logged_once)
{
    RM_ONLY_IF(fx_on("memory")); /* it waits for seconds, and the database plays no part */
    rm_handler_options options = RM_HANDLER_OPTIONS_INIT;
    options.concurrency = 3;
    rm_handler *handler = NULL;
    for (int started = 1; started >= 0; started--) {
        rm_connection *connection = connect_counting("rm_connection_start()");
        RM_EXPECT_OK(rm_handler_start(connection, fx_queue(), note_text, NULL, &options, &handler));
        if (started)
            RM_EXPECT_OK(rm_connection_start(connection));
        else
            RM_WAIT_UNTIL(warnings > 0);
        rm_connection_free(connection);
        RM_EXPECT_INT(warnings, !started);
    }
}

RM_TEST(a_close_with_uncommitted_sends_is_logged_once)
{
    const char *queue = fx_queue();
    rm_connection *connection = connect_counting("not committed");
    for (int i = 0; i < 3; i++) {
        rm_session *session = open_session(connection, RM_TRANSACTED);
        RM_EXPECT_OK(rm_session_send(session, queue, new_text("m"), NULL));
        if (i == 0)
            RM_EXPECT_OK(rm_session_rollback(session));
        rm_session_free(session);
        RM_EXPECT_INT(warnings, i > 0);
    }
    rm_connection_free(connection);

    connection = connect_counting("not committed");
    RM_EXPECT_OK(rm_session_send(open_session(connection, RM_TRANSACTED), queue, new_text("m"), NULL));
    rm_connection_free(connection);
    RM_EXPECT_INT(warnings, 2);
}

RM_TEST(a_group_on_a_queue_without_groups_is_logged_once)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.grouped = true;
    const char *grouped = fx_queue_with(&options), *plain = fx_queue();
    rm_connection *connection = connect_counting("JMSXGroupID");
    rm_session *session = open_session(connection, RM_AUTO_ACKNOWLEDGE);
    rm_message *message = new_text("m");
    RM_EXPECT_OK(rm_session_send(session, plain, message, NULL));
    RM_EXPECT_OK(rm_message_set_string_property(message, "JMSXGroupID", "g"));
    RM_EXPECT_OK(rm_session_send(session, grouped, message, NULL));
    RM_EXPECT_INT(warnings, 0);
    RM_EXPECT_OK(rm_session_send(session, plain, message, NULL));
    RM_EXPECT_OK(rm_session_send(session, plain, message, NULL));
    RM_EXPECT_INT(warnings, 1);
    rm_connection_free(connection);
}

RM_TEST(an_asynchronous_send_that_fails_later_is_logged_once)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.async_send = true;
    options.max_depth = 1;
    const char *queue = fx_queue_with(&options);
    fx_put(queue, "filler");
    rm_connection *connection = connect_counting("RM_QUEUE_FULL");
    rm_session *session = open_session(connection, RM_AUTO_ACKNOWLEDGE);
    rm_send_options fleeting = RM_SEND_OPTIONS_INIT;
    fleeting.delivery_mode = RM_NON_PERSISTENT;
    for (int i = 0; i < 3; i++)
        RM_EXPECT_OK(rm_session_send(session, queue, new_text("m"), &fleeting));
    rm_connection_free(connection);
    RM_EXPECT_INT(warnings, 1);
}

static size_t count_threads(void)
{
    struct stat tasks;
    RM_EXPECT(stat("/proc/self/task", &tasks) == 0);
    return tasks.st_nlink;
}

static rm_status always_fail(rm_session *session, rm_message *message, void *context)
{
    (void)session, (void)message, (void)context;
    return RM_FAILED;
}

RM_TEST(a_dead_letter_is_logged_once)
{
    const char *dead = NULL, *queue = queue_allowing(3, &dead);
    rm_connection *connection = connect_counting(fx_format("dead letter (queue '%s': failed)", queue));
    rm_handler_options options = eager_options();
    rm_handler *handler = NULL;
    RM_EXPECT_OK(rm_connection_start(connection));
    RM_EXPECT_OK(rm_handler_start(connection, queue, always_fail, NULL, &options, &handler));
    fx_put(queue, "m");
    RM_EXPECT_TEXT(drain(dead, 1), "m");
    rm_connection_free(connection);
    RM_EXPECT_INT(warnings, 1);
}

static rm_status copy_options(const rm_queue_info *queue, void *out)
{
    *(rm_queue_options *)out = *queue->options;
    return RM_OK;
}

RM_TEST(creating_a_queue_again_keeps_an_operators_changes_and_refuses_only_another_kind)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT, tuned, found;
    options.max_depth = 100;
    const char *queue = fx_queue_with(&options);
    tuned = options;
    tuned.max_depth = 500;
    tuned.keep_ms = 60000;
    tuned.receive_inhibited = true;
    RM_EXPECT_OK(rm_queue_alter(fx_connection(), queue, &tuned));
    rm_connection *connection = connect_counting("other attributes");
    RM_EXPECT_OK(rm_queue_create(connection, queue, &options));
    RM_EXPECT_OK(rm_queue_create(connection, queue, &options));
    RM_EXPECT_INT(warnings, 1);
    RM_EXPECT_OK(rm_queue_list(connection, queue, copy_options, &found));
    RM_EXPECT(found.max_depth == 500 && found.keep_ms == 60000 && found.receive_inhibited);

    options.grouped = true;
    RM_EXPECT_ERROR(rm_queue_create(connection, queue, &options), RM_EXISTS, "grouped");
    queue = fx_queue_with(&options);
    options.grouped = false;
    RM_EXPECT_OK(rm_queue_create(connection, queue, &options));
    options.serial = true;
    RM_EXPECT_STATUS(rm_queue_create(connection, queue, &options), RM_EXISTS);
    rm_connection_free(connection);
}

typedef struct opener {
    const char *queue;
    rm_sender *kept;
    size_t heap_bytes[2]; /* at an early call, and at the last */
    atomic_int calls;
} opener;

static rm_status open_and_forget(rm_session *session, rm_message *message, void *context)
{
    opener *state = context;
    rm_sender *forgotten = NULL;
    state->heap_bytes[state->calls >= 10] = mallinfo2().uordblks;
    if (state->kept == NULL)
        RM_EXPECT_OK(rm_sender_open(session, state->queue, &state->kept));
    for (int i = 0; i < 100; i++)
        RM_EXPECT_OK(rm_sender_open(session, state->queue, &forgotten));
    RM_EXPECT_OK(rm_sender_send(state->kept, message));
    state->calls++;
    return RM_OK;
}

RM_TEST(senders_that_callbacks_forget_are_freed_and_one_that_they_keep_using_is_not)
{
    RM_ONLY_IF(fx_on("sqlite")); /* the database plays no part */
    enum { CALLS = 100, LESS_THAN_LEAKED = 5 * 1000 * 1000 };
    const char *queue = fx_queue();
    opener state = {.queue = fx_queue()};
    put_numbers(queue, CALLS);
    rm_connection *connection = connect_counting("rm_session_send()");
    rm_handler *handler = NULL;
    RM_EXPECT_OK(rm_connection_start(connection));
    RM_EXPECT_OK(rm_handler_start(connection, queue, open_and_forget, &state, NULL, &handler));
    RM_WAIT_UNTIL(state.calls == CALLS);
    rm_connection_free(connection);
    RM_EXPECT(state.heap_bytes[1] < state.heap_bytes[0] + LESS_THAN_LEAKED);
    RM_EXPECT_INT(fx_depth(state.queue), CALLS);
    RM_EXPECT_INT(warnings, 1);
}

RM_TEST(freeing_a_connection_does_not_wait_for_a_callback_that_outlasted_its_stop)
{
    static atomic_bool released;
    const char *queue = fx_queue();
    fx_put(queue, "hung");
    size_t threads = count_threads();
    rm_connection *connection = connect_counting("");
    rm_handler *handler = NULL;
    RM_EXPECT_OK(rm_connection_start(connection));
    RM_EXPECT_OK(rm_handler_start(connection, queue, note_and_hold, &released, NULL, &handler));
    EXPECT_NOTES("hung");
    RM_EXPECT_STATUS(rm_handler_stop(handler, 10), RM_TIMEOUT);
    rm_connection_free(connection);
    RM_EXPECT_INT(fx_depth(queue), 1);
    /* If it does return, it commits as usual, and then all is released. */
    released = true;
    RM_WAIT_UNTIL(fx_depth(queue) == 0 && count_threads() <= threads);
}
