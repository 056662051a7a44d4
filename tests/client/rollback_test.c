/* Ending a session's transaction as a handler would, and keeping what it consumed. */
#include "support/shorthand.h"

typedef struct listed {
    int count, deliveries;
    int64_t due_in_ms;
    const char *error;
} listed;

static rm_status note(const rm_message_info *info, void *context)
{
    listed *found = context;
    const char *error = NULL;
    RM_EXPECT_OK(rm_message_get_string_property(info->message, RM_PROPERTY_LAST_ERROR, &error));
    *found = (listed){found->count + 1, info->deliveries, info->due_in_ms,
                      error == NULL ? NULL : fx_format("%s", error)};
    return RM_OK;
}

static listed list(const char *queue, unsigned states, bool dead)
{
    rm_message_filter filter = RM_MESSAGE_FILTER_INIT;
    listed found = {0};
    filter.queue = queue;
    filter.states = states;
    filter.dead = dead;
    RM_EXPECT_OK(rm_admin_list_messages(fx_connection(), &filter, note, &found));
    return found;
}

/* Receives @p count messages, each for the last time that its queue allows, and rolls back. */
static const char *roll_back(int count, rm_rollback_cause cause)
{
    rm_queue_options queue_options = RM_QUEUE_OPTIONS_INIT;
    rm_rollback_options options = RM_ROLLBACK_OPTIONS_INIT;
    queue_options.max_deliveries = 1;
    const char *queue = fx_queue_with(&queue_options);
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    put_numbers(queue, count);
    for (int i = 0; i < count; i++)
        fx_receive(receiver);
    options.cause = cause;
    options.delay_ms = 600000;
    options.error = "no stock";
    RM_EXPECT_OK(rm_session_rollback_with(session, &options));
    return queue;
}

RM_TEST(the_cause_of_a_rollback_decides_what_is_counted_and_what_dies)
{
    static const struct {
        rm_rollback_cause cause;
        int count, deliveries;
        bool dead;
    } cases[] = {{RM_ROLLBACK_FAILED, 1, .dead = true},
                 {RM_ROLLBACK_FAILED, 2, .deliveries = 1},
                 {RM_ROLLBACK_POSTPONED, 1, .deliveries = 0},
                 {RM_ROLLBACK_INTERRUPTED, 1, .deliveries = 1},
                 {RM_ROLLBACK_REJECTED, 2, .dead = true}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *queue = roll_back(cases[i].count, cases[i].cause);
        listed found;
        RM_WAIT_UNTIL(
            (found = list(queue, cases[i].dead ? RM_MESSAGE_READY : RM_MESSAGE_DELAYED, cases[i].dead))
                .count == cases[i].count);
        RM_EXPECT_TEXT(found.error, "no stock");
        RM_EXPECT(cases[i].dead || (found.deliveries == cases[i].deliveries && found.due_in_ms > 500000));
    }
}

RM_TEST(a_rollback_with_the_default_options_backs_off_by_the_delivery_count)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    rm_rollback_options wrong = RM_ROLLBACK_OPTIONS_INIT;
    fx_put(queue, "job");
    for (int i = 1; i < 8; i++) {
        fx_receive(receiver);
        RM_EXPECT_OK(rm_session_rollback(session));
    }
    RM_EXPECT_INT(delivery_count(fx_receive(receiver)), 8);
    wrong.delay_ms = -2;
    RM_EXPECT_STATUS(rm_session_rollback_with(session, &wrong), RM_INVALID);
    RM_EXPECT_OK(rm_session_rollback_with(session, NULL));
    RM_WAIT_UNTIL(list(queue, RM_MESSAGE_DELAYED, false).due_in_ms > 80000);
    RM_EXPECT(list(queue, RM_MESSAGE_DELAYED, false).due_in_ms <= 160000);
}

RM_TEST(the_error_kept_with_a_message_does_not_name_the_store)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_rollback_options options = RM_ROLLBACK_OPTIONS_INIT;
    rm_sender *sender = NULL;
    fx_put(queue, "job");
    fx_receive(fx_receiver(session, queue));
    RM_EXPECT_STATUS(rm_sender_open(session, "absent", &sender), RM_NOT_FOUND);
    options.error = rm_last_error();
    RM_EXPECT_OK(rm_session_rollback_with(session, &options));
    RM_WAIT_UNTIL(list(queue, RM_MESSAGE_WAITING, false).error != NULL);
    RM_EXPECT_CONTAINS(list(queue, RM_MESSAGE_WAITING, false).error, "no queue 'absent' in the store:");
}

RM_TEST(a_session_keeps_only_the_messages_that_it_was_asked_to)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    put_numbers(queue, 4);
    fx_receive(receiver);
    fx_receive(receiver);
    RM_EXPECT_OK(rm_session_keep(session, 600000));
    fx_receive(receiver);
    RM_EXPECT_OK(rm_session_commit(session));
    fx_receive(receiver);
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_INT(fx_depth(queue), 0);
    RM_EXPECT_INT(list(queue, RM_MESSAGE_CONSUMED, false).count, 2);
}
