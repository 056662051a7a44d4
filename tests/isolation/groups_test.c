/* When a message joins its group, and what holds a group up. */
#include "common.h"

#define HOUR_MS 3600000

static const terms in_a = {.group = "a"};

RM_TEST(a_delayed_message_joins_its_group_when_it_falls_due)
{
    const char *queue = grouped_queue(0);
    put(queue, "reminder", (terms){.group = "a", .delay_ms = HOUR_MS});
    put(queue, "payment", in_a);
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    RM_EXPECT_TEXT(fx_receive_text(receiver), "payment");
    put(queue, "soon", (terms){.group = "a", .delay_ms = 1});
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT count(*) FROM %s WHERE queue_id = %lld AND lane > 10",
                             table("rm_message"), id_of(queue)) == 1);
    expect_nothing(receiver);
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_TEXT(take_all(queue), "soon");
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RM_TEST(an_expired_message_holds_up_no_serial_queue_and_no_group)
{
    for (int serial = 0; serial < 2; serial++) {
        rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
        options.serial = serial;
        options.grouped = !serial;
        options.backout_queue = fx_queue();
        const char *queue = fx_queue_with(&options);
        put(queue, "quote", (terms){.group = "a", .ttl_ms = 1});
        put(queue, "payment", in_a);
        RM_WAIT_UNTIL(fx_depth(options.backout_queue) == 1);
        RM_EXPECT_TEXT(take_all(queue), "payment");
    }
}

RM_TEST(a_message_behind_its_groups_head_expires_and_makes_room)
{
    const char *queue = grouped_queue(2);
    put(queue, "head", in_a);
    put(queue, "quote", (terms){.group = "a", .ttl_ms = 1});
    RM_WAIT_UNTIL(fx_depth(queue) == 1);
    put(queue, "payment", in_a);
    RM_EXPECT_TEXT(take_all(queue), "head payment");
}

/* Leaves "a1" backing off with "a2" behind it, and "b2" delayed with "b1" ready. */
static const char *queue_with_two_kinds_of_delay(void)
{
    const char *queue = grouped_queue(0);
    rm_rollback_options later = RM_ROLLBACK_OPTIONS_INIT;
    rm_session *session = fx_session(RM_TRANSACTED);
    later.cause = RM_ROLLBACK_POSTPONED;
    later.delay_ms = HOUR_MS;
    put(queue, "a1", in_a);
    put(queue, "a2", in_a);
    fx_receive(fx_receiver(session, queue));
    RM_EXPECT_OK(rm_session_rollback_with(session, &later));
    put(queue, "b2", (terms){.group = "b", .delay_ms = HOUR_MS});
    put(queue, "b1", (terms){.group = "b"});
    return queue;
}

RM_TEST(a_move_keeps_a_head_that_backs_off_apart_from_a_delayed_message)
{
    RM_ONLY_IF(fx_database()->durable);
    const char *queue = queue_with_two_kinds_of_delay(), *target = grouped_queue(0);
    expect_success(fx_rmctl(NULL, "message", "move", queue, "--to", target));
    RM_EXPECT_INT(fx_depth(target), 4);
    RM_EXPECT_TEXT(take_all(target), "b1");
}

RM_TEST(an_export_keeps_a_head_that_backs_off_apart_from_a_delayed_message)
{
    RM_ONLY_IF(fx_database()->durable);
    fx_use_own_store();
    const char *queue = queue_with_two_kinds_of_delay();
    const char *exported = expect_success(fx_rmctl(NULL, "export", "--messages"));
    RM_EXPECT_OK(rm_queue_delete(fx_connection(), queue, true));
    expect_success(fx_rmctl(exported, "import", "-"));
    RM_EXPECT_INT(fx_depth(queue), 4);
    RM_EXPECT_TEXT(take_all(queue), "b1");
}

RM_TEST(groups_can_be_switched_on_over_waiting_messages)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED), *early = session_on(fx_connect(fx_url()), RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue), *selective = NULL;
    rm_message *message;
    RM_EXPECT_OK(rm_receiver_open(early, queue, "JMSPriority = 4", &selective));
    put_numbers(queue, 600);
    put(queue, "a1", in_a);
    put(queue, "a2", in_a);
    for (int i = 0; i < 601; i++)
        fx_receive(receiver);
    rm_queue_options options = options_of(queue);
    options.grouped = true;
    RM_EXPECT_ERROR(rm_queue_alter(fx_connection(), queue, &options), RM_ILLEGAL_STATE, "pause receiving");
    RM_EXPECT_OK(rm_session_hand_back(session, 1));
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_OK(try_send(early, queue, "a3", in_a));

    RM_EXPECT_OK(rm_queue_alter(fx_connection(), queue, &options));
    RM_EXPECT_OK(rm_session_commit(early));
    RM_EXPECT_ERROR(rm_receiver_receive(selective, RM_NO_WAIT, &message), RM_UNSUPPORTED, "grouped");
    for (int i = 1; i <= 3; i++) {
        RM_EXPECT_TEXT(fx_receive_text(receiver), fx_format("a%d", i));
        expect_nothing(receiver);
        RM_EXPECT_OK(rm_session_commit(session));
    }
    options.grouped = false;
    RM_EXPECT_ERROR(rm_queue_alter(fx_connection(), queue, &options), RM_INVALID, "stays grouped");
}
