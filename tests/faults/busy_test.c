/* Each step fails of what busy programs do: short, plain messages, alone and in batches. The servers write
 * and claim those with statements of their own. */
#include <stdio.h>
#include <stdlib.h>

#include "faults/steps.h"

static int count;
static bool passes_on, with_sql;

static rm_status send_numbers(rm_session *session, const char *queue)
{
    rm_sender *sender = NULL;
    RMI_TRY(rm_sender_open(session, queue, &sender));
    for (int number = 0; number < count; number++) {
        char text[12];
        rm_message *message = NULL;
        snprintf(text, sizeof text, "%d", number);
        RMI_TRY(rm_message_new_text(text, &message));
        rm_status status = rm_sender_send(sender, message);
        rm_message_free(message);
        RMI_TRY(status);
    }
    return RM_OK;
}

/* With read-ahead, so that one claim takes them all. */
static rm_status receive_numbers(rm_session *session, const char *queue)
{
    rm_receiver *receiver = NULL;
    rm_receiver_options options = RM_RECEIVER_OPTIONS_INIT;
    options.read_ahead = count > 1 ? RM_ON : RM_OFF;
    RMI_TRY(rm_receiver_open_with(session, queue, NULL, &options, &receiver));
    for (int number = 0; number < count; number++) {
        rm_message *message = NULL;
        const char *text = NULL;
        RMI_TRY(rm_receiver_receive(receiver, TEST_PATIENCE_MS, &message));
        RM_EXPECT_OK(rm_message_get_text(message, &text));
        RM_EXPECT_INT(strtol(text, NULL, 10), number);
        rm_message_free(message);
    }
    return RM_OK;
}

static void commit_with(stage *at, rm_status (*work)(rm_session *session, const char *queue),
                        const char *queue)
{
    rm_session *session = NULL;
    RM_EXPECT_OK(rm_session_open(at->connection, RM_TRANSACTED, &session));
    RM_EXPECT_OK(work(session, queue));
    RM_EXPECT_OK(rm_session_commit(session));
    rm_session_free(session);
}

static void expect_all_or_none(stage *at, const char *queue, bool all)
{
    int64_t depth = -1;
    RM_EXPECT_OK(rm_queue_get_depth(at->connection, queue, &depth));
    RM_EXPECT_INT(depth, all ? count : 0);
    if (all)
        commit_with(at, receive_numbers, queue);
}

/* What the servers are known to run for the scene, so that it cannot come to miss their fast paths unseen. */
static void expect_struck(const char *on_postgresql, const char *on_mysql)
{
    const char *sql = fx_on("mysql") ? on_mysql : on_postgresql;
    if (!fx_database()->server || fx_on_stand_in() || fx_behind_pooler())
        return;
    for (fault_kind kind = FAULT_REFUSAL; kind <= FAULT_LOST_REPLY; kind++)
        if (!fault_has_struck(kind, sql))
            RM_ABORT("no fault of kind %d struck a statement with \"%s\"", kind, sql);
}

static rm_status send_batch(stage *at)
{
    RMI_TRY(rm_session_open(at->connection, RM_TRANSACTED, &at->session));
    RMI_TRY(send_numbers(at->session, at->target));
    return rm_session_commit(at->session);
}

static void verify_sent(stage *at, bool worked)
{
    expect_all_or_none(at, at->target, worked);
}

RM_TEST(each_step_of_one_plain_send_fails)
{
    count = 1;
    fail_each_step(&(scene){.act = send_batch, .verify = verify_sent, .is_busy = true});
    expect_struck("WITH sent AS", "rm_write(");
}

RM_TEST(each_step_of_a_batch_of_plain_sends_fails)
{
    count = 5;
    fail_each_step(&(scene){.act = send_batch, .verify = verify_sent, .is_busy = true});
    expect_struck("each_send", "rm_write(");
}

static void fill(stage *at)
{
    commit_with(at, send_numbers, at->source);
}

static rm_status consume(stage *at)
{
    SQLHDBC lent = NULL;
    RMI_TRY(rm_session_open(at->connection, RM_TRANSACTED, &at->session));
    RMI_TRY(receive_numbers(at->session, at->source));
    if (with_sql)
        RMI_TRY(rm_session_odbc(at->session, &lent));
    if (passes_on)
        RMI_TRY(send_numbers(at->session, at->target));
    return rm_session_commit(at->session);
}

static void verify_consumed(stage *at, bool worked)
{
    expect_all_or_none(at, at->source, !worked);
    expect_all_or_none(at, at->target, worked && passes_on);
}

static void fail_each_step_of_consuming(int how_many)
{
    count = how_many;
    fail_each_step(&(scene){.prepare = fill, .act = consume, .verify = verify_consumed, .is_busy = true});
    expect_struck("rm_claim_next(", "deliveries + ");
}

RM_TEST(each_step_of_claiming_and_acknowledging_a_batch_fails)
{
    fail_each_step_of_consuming(5);
    expect_struck("WITH gone AS", "rm_write(");
}

RM_TEST(each_step_of_passing_on_a_batch_fails)
{
    passes_on = true;
    fail_each_step_of_consuming(5);
    expect_struck("rm_write(", "rm_write(");
}

RM_TEST(each_step_of_passing_on_one_message_with_sql_fails)
{
    passes_on = with_sql = true;
    fail_each_step_of_consuming(1);
    expect_struck("rm_write_one(", "rm_write(");
}
