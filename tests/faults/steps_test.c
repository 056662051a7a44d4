/* Whichever step fails, the call takes effect whole or not at all, says why, leaks nothing, and work resumes.
 */
#include <stdio.h>

#include "faults/steps.h"

static const char *selector;
static bool with_sql, with_key;

static rm_status send_one(stage *at, rm_sender *sender, int number, rm_message *message)
{
    char key[40];
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    snprintf(key, sizeof key, "%d-%d", at->run, number);
    options.dedup_key = with_key ? key : NULL;
    return rm_sender_send_with(sender, message, &options);
}

static rm_status send_new(stage *at)
{
    rm_sender *sender = NULL;
    rm_message *message = NULL;
    RMI_TRY(rm_session_open(at->connection, with_sql ? RM_TRANSACTED : RM_AUTO_ACKNOWLEDGE, &at->session));
    RMI_TRY(rm_sender_open(at->session, at->target, &sender));
    rm_status status = message_new(0, &message);
    if (status == RM_OK)
        status = send_one(at, sender, 0, message);
    rm_message_free(message);
    return status;
}

static void verify_sent(stage *at, bool worked)
{
    expect_messages(at, at->target, worked);
}

RM_TEST(each_step_of_a_send_fails)
{
    fail_each_step(&(scene){.act = send_new, .verify = verify_sent, .is_short = true});
}

static rm_status insert_row(stage *at, rm_session *session)
{
    char sql[200];
    SQLHSTMT insert = NULL;
    snprintf(sql, sizeof sql, "INSERT INTO %s (id) VALUES (%d)", at->table, at->run);
    RMI_TRY(rm_session_prepare(session, sql, &insert));
    fault_exempt(true);
    RM_EXPECT(SQL_SUCCEEDED(SQLExecute(insert)));
    fault_exempt(false);
    return RM_OK;
}

static void verify_row(stage *at, bool worked)
{
    /* Whatever was left undecided on the lent connection would commit now. */
    SQLHDBC handle = NULL;
    RM_EXPECT_OK(rm_session_open(at->connection, RM_TRANSACTED, &at->session));
    RM_EXPECT_OK(rm_session_odbc(at->session, &handle));
    RM_EXPECT_OK(rm_session_commit(at->session));
    at->session = NULL;
    RM_EXPECT_INT(fx_sql_int(NULL, "SELECT count(*) FROM %s WHERE id = %d", at->table, at->run), worked);
}

static rm_status send_with_row(stage *at)
{
    RMI_TRY(send_new(at));
    RMI_TRY(insert_row(at, at->session));
    return rm_session_commit(at->session);
}

static void verify_sent_with_row(stage *at, bool worked)
{
    verify_row(at, worked);
    verify_sent(at, worked);
}

RM_TEST(each_step_of_a_send_with_sql_fails)
{
    with_sql = true;
    fail_each_step(&(scene){.act = send_with_row, .verify = verify_sent_with_row, .is_short = true});
}

static rm_status move_uncommitted(stage *at)
{
    rm_receiver *receiver = NULL;
    rm_sender *sender = NULL;
    RMI_TRY(rm_session_open(at->connection, RM_TRANSACTED, &at->session));
    RMI_TRY(rm_receiver_open(at->session, at->source, selector, &receiver));
    RMI_TRY(rm_sender_open(at->session, at->target, &sender));
    for (int number = 0; number < MESSAGES; number++) {
        rm_message *message = NULL;
        RMI_TRY(rm_receiver_receive(receiver, TEST_PATIENCE_MS, &message));
        rm_status status = send_one(at, sender, number, message);
        rm_message_free(message);
        RMI_TRY(status);
        if (with_sql && number == 0)
            RMI_TRY(insert_row(at, at->session));
    }
    return RM_OK;
}

static rm_status move(stage *at)
{
    RMI_TRY(move_uncommitted(at));
    return rm_session_commit(at->session);
}

static void verify_moved(stage *at, bool worked)
{
    expect_messages(at, at->source, worked ? 0 : MESSAGES);
    expect_messages(at, at->target, worked ? MESSAGES : 0);
    if (with_sql)
        verify_row(at, worked);
}

static void fail_each_step_of_a_move(const rm_queue_options *queues)
{
    fail_each_step(&(scene){.queues = queues, .prepare = fill_source, .act = move, .verify = verify_moved});
}

RM_TEST(each_step_of_a_receive_and_commit_fails)
{
    fail_each_step_of_a_move(NULL);
}

RM_TEST(each_step_of_a_selection_fails)
{
    selector = "number BETWEEN 0 AND 9 AND JMSXGroupID IN ('first', 'second') AND JMSCorrelationID LIKE 'a%'";
    fail_each_step_of_a_move(NULL);
}

RM_TEST(each_step_of_a_commit_with_sql_fails)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.serial = with_sql = true;
    fail_each_step_of_a_move(&options);
}

RM_TEST(each_step_of_groups_limits_and_keys_fails)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.grouped = with_key = true;
    options.max_depth = MESSAGES;
    options.keep_ms = 60000;
    fail_each_step_of_a_move(&options);
}

static void hold_messages(stage *at)
{
    fill_source(at);
    RM_EXPECT_OK(move_uncommitted(at));
}

static rm_status roll_back(stage *at)
{
    return rm_session_rollback(at->session);
}

static void verify_unmoved(stage *at, bool worked)
{
    (void)worked;
    verify_moved(at, false);
}

RM_TEST(each_step_of_a_rollback_fails)
{
    with_sql = true;
    fail_each_step(&(scene){.prepare = hold_messages, .act = roll_back, .verify = verify_unmoved});
}

static rm_status close_connection(stage *at)
{
    rm_connection_free(at->connection);
    at->session = NULL;
    return RM_OK;
}

static void verify_from_another_connection(stage *at, bool worked)
{
    RM_EXPECT_OK(rm_connection_open(at->url, &at->connection));
    RM_EXPECT_OK(rm_connection_start(at->connection));
    verify_unmoved(at, worked);
}

RM_TEST(each_step_of_a_close_fails)
{
    fail_each_step(&(scene){
        .prepare = hold_messages, .act = close_connection, .verify = verify_from_another_connection});
}

static rm_status open_another(stage *at)
{
    rm_connection *another = NULL;
    RMI_TRY(rm_connection_open(at->url, &another));
    rm_connection_free(another);
    return RM_OK;
}

RM_TEST(each_step_of_an_open_fails)
{
    fail_each_step(&(scene){.prepare = fill_source, .act = open_another, .verify = verify_unmoved});
}

static rm_status browse(stage *at)
{
    rm_browser *browser = NULL;
    rm_message *message = NULL;
    RMI_TRY(rm_session_open(at->connection, RM_AUTO_ACKNOWLEDGE, &at->session));
    RMI_TRY(rm_browser_open(at->session, at->source, "number >= 0", &browser));
    for (int number = 0; number < MESSAGES; number++) {
        RMI_TRY(rm_browser_next(browser, &message));
        rm_message_free(message);
    }
    return RM_OK;
}

RM_TEST(each_step_of_browsing_fails)
{
    fail_each_step(&(scene){.prepare = fill_source, .act = browse, .verify = verify_unmoved});
}

/* The first message's first delivery fails, which takes it through a backoff. */
static rm_status forward(rm_session *session, rm_message *message, void *context)
{
    const stage *at = context;
    rm_sender *sender = NULL;
    bool again = false;
    int32_t number = 0;
    RMI_TRY(rm_message_get_redelivered(message, &again));
    RMI_TRY(rm_message_get_int_property(message, "number", &number));
    if (number == 0 && !again)
        return rm_fail(RM_FAILED, "not yet");
    RMI_TRY(rm_sender_open(session, at->target, &sender));
    rm_status status = rm_sender_send(sender, message);
    rm_sender_free(sender);
    return status;
}

static bool source_is_empty(stage *at)
{
    int64_t depth = -1;
    fault_exempt(true);
    RM_EXPECT_OK(rm_queue_get_depth(at->connection, at->source, &depth));
    fault_exempt(false);
    return depth == 0;
}

static rm_status handle(stage *at)
{
    rm_handler *handler = NULL;
    rm_handler_options options = RM_HANDLER_OPTIONS_INIT;
    options.backoff_first_ms = options.backoff_max_ms = 1;
    RMI_TRY(rm_handler_start(at->connection, at->source, forward, at, &options, &handler));
    RM_WAIT_UNTIL(source_is_empty(at));
    rm_handler_free(handler);
    return RM_OK;
}

RM_TEST(each_step_of_a_handler_fails)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.serial = true;
    fail_each_step(
        &(scene){.queues = &options, .prepare = fill_source, .act = handle, .verify = verify_moved});
}

static int changes_made;

static rm_status change_queue(stage *at)
{
    char name[100];
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    snprintf(name, sizeof name, "%s-new", at->source);
    changes_made = 0;
    RMI_TRY(rm_queue_create(at->connection, name, &options));
    changes_made++;
    options.max_depth = 7;
    RMI_TRY(rm_queue_alter(at->connection, name, &options));
    changes_made++;
    RMI_TRY(rm_queue_delete(at->connection, at->source, true));
    changes_made++;
    return RM_OK;
}

static rm_status note_limit(const rm_queue_info *queue, void *out)
{
    *(int64_t *)out = queue->options->max_depth;
    return RM_OK;
}

static void verify_changes(stage *at, bool worked)
{
    const char *name = fx_format("%s-new", at->source);
    int64_t limit = -1;
    RM_EXPECT_STATUS(rm_queue_list(at->connection, name, note_limit, &limit),
                     changes_made > 0 ? RM_OK : RM_NOT_FOUND);
    RM_EXPECT_INT(limit, changes_made == 0 ? -1 : changes_made == 1 ? 0 : 7);
    if (changes_made > 0)
        RM_EXPECT_OK(rm_queue_delete(at->connection, name, false));
    RM_EXPECT_STATUS(rm_queue_list(at->connection, at->source, note_limit, &limit),
                     worked ? RM_NOT_FOUND : RM_OK);
    RM_EXPECT_OK(rm_queue_create(at->connection, at->source, NULL));
    expect_messages(at, at->source, worked ? 0 : MESSAGES);
}

RM_TEST(each_step_of_a_queue_change_fails)
{
    fail_each_step(&(scene){.prepare = fill_source, .act = change_queue, .verify = verify_changes});
}
