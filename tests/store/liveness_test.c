/* A live consumer keeps its message, and a dead or frozen one loses it. */
#include <signal.h>
#include <unistd.h>

#include "common.h"

static rm_receiver *receiver_with(const char *settings, const char *queue, rm_session **out_session)
{
    *out_session = session_on(fx_connect(fx_url_with(fx_url(), settings)), RM_TRANSACTED);
    return fx_receiver(*out_session, queue);
}

RM_TEST(a_slow_consumer_keeps_its_message)
{
    const char *queue = fx_queue();
    fx_put(queue, "long job");
    rm_session *slow;
    fx_receive(receiver_with("silence_timeout=4s", queue, &slow));
    rm_message *message = NULL;
    RM_EXPECT_STATUS(rm_receiver_receive(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue), 6000, &message),
                     RM_NO_MESSAGE);
    RM_EXPECT_OK(rm_session_commit(slow));
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RM_CHILD(hold_for_ever)
{
    rm_session *session;
    bool has_lock = !fx_on_stand_in() && !(fx_on("postgresql") && fx_behind_pooler());
    fx_receive(receiver_with(has_lock ? "silence_timeout=1h" : "silence_timeout=5s", argument, &session));
    fx_say("holding");
    fx_listen();
}

/* Where there are locks its silence would take an hour, so only its lock can have told. */
RM_TEST(a_killed_consumers_message_goes_to_another)
{
    RM_ONLY_IF(fx_database()->durable);
    const char *queue = fx_queue();
    fx_put(queue, "order");
    fx_process *child = fx_spawn(hold_for_ever, "%s", queue);
    fx_await(child, "holding");
    rm_receiver *receiver = fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue);
    expect_nothing(receiver);
    fx_kill(child);
    RM_EXPECT_INT(delivery_count(fx_receive(receiver)), 2);
}

static int64_t own_beats(void)
{
    return fx_sql_int(NULL, "SELECT beats FROM %srm_owner WHERE pid = %d", fx_default_store()->prefix,
                      getpid());
}

/* Time is counted in the beats of a consumer with a message in hand, which are 300 ms apart and stop while
 * the machine is busy elsewhere. On SQLite there is no wait at all. */
RM_TEST(a_killed_consumers_message_is_back_within_seven_heartbeats)
{
    RM_ONLY_IF(fx_database()->durable && !fx_on_stand_in() && !(fx_on("postgresql") && fx_behind_pooler()));
    fx_use_own_store();
    const char *queue = fx_queue(), *other = fx_queue();
    rm_message *message = NULL;
    fx_put(queue, "order");
    fx_put(other, "in hand");
    fx_receive(fx_receiver(fx_session(RM_TRANSACTED), other));
    fx_process *child = fx_spawn(hold_for_ever, "%s", queue);
    fx_await(child, "holding");
    rm_receiver *receiver = fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue);
    if (!fx_database()->server) {
        fx_kill(child);
        RM_EXPECT_OK(rm_receiver_receive(receiver, RM_NO_WAIT, &message));
        RM_EXPECT_INT(delivery_count(keep(message)), 2);
        return;
    }
    expect_nothing(receiver);
    outlive_servers_grace();
    fx_kill(child);
    int64_t before = own_beats();
    fx_receive(receiver);
    RM_EXPECT(own_beats() - before <= 7);
}

RM_CHILD(commit_after_a_freeze)
{
    rm_session *session;
    rm_receiver *receiver = receiver_with("silence_timeout=2s", argument, &session);
    fx_send(fx_sender(session, argument), fx_receive_text(receiver));
    fx_say("holding");
    fx_listen();
    RM_EXPECT_ERROR(rm_session_commit(session), RM_ROLLED_BACK, "claim");
    fx_say("refused");
    RM_EXPECT_TEXT(fx_receive_text(receiver), "next");
    RM_EXPECT_OK(rm_session_commit(session));
}

/* A process that is frozen with SQLite's write lock, as in a chore, stops everyone. */
static void freeze_between_writes(fx_process *child)
{
    rm_connection *impatient = fx_connect(fx_url_with(fx_url(), "lock_timeout=1s"));
    rm_sender *probe = fx_sender(session_on(impatient, RM_AUTO_ACKNOWLEDGE), fx_queue());
    for (fx_freeze(child); try_send(probe, "free") != RM_OK; fx_freeze(child)) {
        fx_signal(child, SIGCONT);
        RM_WAIT_UNTIL(try_send(probe, "freed") == RM_OK);
    }
}

RM_TEST(a_frozen_consumer_loses_its_message_and_its_late_commit_fails_whole)
{
    RM_ONLY_IF(fx_database()->durable);
    const char *queue = fx_queue();
    fx_put(queue, "order");
    fx_process *child = fx_spawn(commit_after_a_freeze, "%s", queue);
    fx_await(child, "holding");
    freeze_between_writes(child);
    rm_session *session = fx_session(RM_TRANSACTED);
    RM_EXPECT_INT(delivery_count(fx_receive(fx_receiver(session, queue))), 2);
    fx_signal(child, SIGCONT);
    fx_write_input(child, "\n");
    fx_await(child, "refused");
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_INT(fx_depth(queue), 0);
    fx_put(queue, "next");
    RM_EXPECT_INT(fx_wait(child), 0);
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RM_TEST(a_claim_outlasts_a_restart_of_the_server)
{
    RM_ONLY_IF(fx_database()->server);
    const char *queue = fx_queue();
    fx_put(queue, "order");
    rm_session *session = fx_session(RM_TRANSACTED);
    fx_receive(fx_receiver(session, queue));
    fx_server_crash();
    fx_server_restart();
    /* A newcomer, who finds every lock gone and every heartbeat old. */
    expect_nothing(fx_receiver(session_on(fx_connect(fx_url()), RM_AUTO_ACKNOWLEDGE), queue));
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RM_TEST(what_was_claimed_ahead_goes_back_uncounted)
{
    const char *queue = fx_queue();
    put_numbers(queue, 400);
    rm_session *fast = session_on(fx_connect(fx_url()), RM_TRANSACTED);
    expect_numbers(fx_receiver(fast, queue), 0, 200);
    rm_receiver *receiver = fx_receiver(fx_session(RM_CLIENT_ACKNOWLEDGE), queue);
    for (int i = 200; i < 400; i++)
        RM_EXPECT_INT(delivery_count(fx_receive(receiver)), 1);
}
