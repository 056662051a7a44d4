/* Consumers that wait: what they cost, and that they miss nothing. */
#include <signal.h>

#include "common.h"

enum { LISTENERS = 30, MESSAGES = 40 };

static rm_receiver *selective_receiver(rm_session *session, const char *queue, const char *group)
{
    rm_receiver *receiver = NULL;
    RM_EXPECT_OK(rm_receiver_open(session, queue, fx_format("JMSXGroupID = '%s'", group), &receiver));
    return receiver;
}

static rm_status count_message(rm_session *session, rm_message *message, void *count)
{
    (void)session, (void)message;
    ++*(_Atomic int *)count;
    return RM_OK;
}

/* The statements that it takes to pass messages to one of so many listeners. */
static uint64_t cost_beside(int listeners)
{
    static _Atomic int heard;
    const char *queue = fx_queue();
    rm_connection *connection = fx_connect(fx_url());
    rm_session *sender = session_on(connection, RM_AUTO_ACKNOWLEDGE);
    heard = 0;
    for (int i = 0; i < listeners; i++) {
        rm_receiver *receiver =
            selective_receiver(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue, fx_format("%d", i));
        RM_EXPECT_OK(rm_receiver_set_listener(receiver, count_message, &heard));
        RM_EXPECT_OK(try_send(sender, queue, "each gets its own", (terms){.group = fx_format("%d", i)}));
    }
    RM_WAIT_UNTIL(heard == listeners);
    uint64_t before = statistics_of(connection).statements;
    for (int i = 1; i <= MESSAGES; i++) {
        RM_EXPECT_OK(try_send(sender, queue, "for one", (terms){.group = "0"}));
        RM_WAIT_UNTIL(heard == listeners + i);
    }
    uint64_t cost = statistics_of(connection).statements - before;
    RM_EXPECT_OK(rm_connection_close(connection));
    return cost;
}

RM_TEST(waiting_selective_receivers_cost_nothing_for_others_messages)
{
    uint64_t few = cost_beside(3), many = cost_beside(LISTENERS);
    if (many > 2 * few)
        RM_ABORT("%llu statements beside %d receivers, and %llu beside 3", (unsigned long long)many,
                 LISTENERS, (unsigned long long)few);
}

/* As a minute of other connections' chores would. */
static void prune_notices(void)
{
    for (int i = 0; i < 3; i++)
        fx_sql(NULL, "SELECT %s()", table("rm_prune"));
}

RM_TEST(a_selective_receiver_does_not_scan_again_after_a_quiet_time)
{
    RM_ONLY_IF(fx_on("postgresql") && !fx_on_stand_in());
    const char *queue = fx_queue();
    put_numbers(queue, 20000);
    rm_connection *connection = fx_connect(fx_url());
    rm_receiver *receiver = selective_receiver(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue, "mine");
    uint64_t costs[2];
    for (int round = 0; round < 2; round++) {
        put(queue, "match", (terms){.group = "mine"});
        uint64_t before = statistics_of(connection).statements;
        fx_receive(receiver);
        costs[round] = statistics_of(connection).statements - before;
        prune_notices();
    }
    /* The first scan reads 20 pages and more. */
    RM_EXPECT(costs[1] + 20 <= costs[0]);
}

RM_CHILD(receive_two)
{
    rm_receiver *receiver = fx_receiver(
        session_on(fx_connect(fx_url_with(fx_url(), "doorbell=off")), RM_AUTO_ACKNOWLEDGE), argument);
    for (int i = 0; i < 2; i++)
        fx_say("got %s", fx_receive_text(receiver));
}

RM_TEST(a_consumer_that_was_frozen_finds_what_came_meanwhile)
{
    RM_ONLY_IF(fx_on("postgresql") && !fx_on_stand_in());
    const char *queue = fx_queue();
    fx_process *child = fx_spawn(receive_two, "%s", queue);
    fx_put(queue, "first");
    fx_await(child, "got first");
    /* Long enough for its polls to have seen the first. */
    test_sleep_ms(1000);
    fx_freeze(child);
    fx_put(queue, "second");
    prune_notices();
    fx_signal(child, SIGCONT);
    fx_await(child, "got second");
}
