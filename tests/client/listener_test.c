/* Listeners: JMS's rules 23 to 29, and what a listener may do to the objects that it runs on. */
#include <string.h>

#include "common.h"

static atomic_bool released;
static atomic_int running;

static rm_receiver *listen_to(rm_session *session, const char *queue, rm_listener listener, void *context)
{
    rm_receiver *receiver = fx_receiver(session, queue);
    RM_EXPECT_OK(rm_receiver_set_listener(receiver, listener, context));
    return receiver;
}

static rm_status run_alone(rm_session *session, rm_message *message, void *context)
{
    RM_EXPECT_INT(++running, 1);
    test_sleep_ms(2);
    running--;
    return note_text(session, message, context);
}

RM_TEST(rule_23_a_session_runs_its_listeners_one_at_a_time_and_in_turn)
{
    const char *first = fx_queue(), *second = fx_queue();
    put_all(first, "a b c");
    put_all(second, "1 2 3");
    RM_EXPECT_OK(rm_connection_stop(fx_connection()));
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    listen_to(session, first, run_alone, NULL);
    listen_to(session, second, run_alone, NULL);
    RM_EXPECT_OK(rm_connection_start(fx_connection()));
    EXPECT_NOTES("a 1 b 2 c 3");
}

RM_TEST(rule_23_separate_sessions_deliver_at_once)
{
    const char *queue = fx_queue();
    listen_to(fx_session(RM_AUTO_ACKNOWLEDGE), queue, note_and_hold, &released);
    listen_to(fx_session(RM_AUTO_ACKNOWLEDGE), queue, note_and_hold, &released);
    put_all(queue, "m m");
    EXPECT_NOTES("m m");
    released = true;
}

static void receive_until_closed(void *receiver)
{
    rm_message *message = NULL;
    rm_status status = RM_CONCURRENT;
    while (status == RM_CONCURRENT)
        status = rm_receiver_receive(receiver, RM_WAIT_FOREVER, &message);
    RM_EXPECT_STATUS(status, RM_NO_MESSAGE);
}

static task *block_in_receive(rm_session *session, rm_receiver *receiver)
{
    task *receiving = start_task(receive_until_closed, receiver);
    rm_session_mode mode = RM_TRANSACTED;
    RM_WAIT_UNTIL(rm_session_get_mode(session, &mode) == RM_CONCURRENT);
    return receiving;
}

RM_TEST(rule_24_a_second_thread_is_refused_but_may_close)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    rm_receiver *receiver = fx_receiver(session, queue);
    task *receiving = block_in_receive(session, receiver);
    RM_EXPECT_ERROR(rm_sender_send(sender, new_text("m")), RM_CONCURRENT, "one thread at a time");
    RM_EXPECT_STATUS(rm_session_commit(session), RM_CONCURRENT);
    RM_EXPECT_OK(rm_sender_close(sender));
    RM_EXPECT_OK(rm_receiver_close(receiver));
    finish_task(receiving);
    RM_EXPECT_OK(rm_session_commit(session));
}

RM_TEST(rule_24_a_running_listener_keeps_other_threads_out)
{
    RM_ONLY_IF(!fx_database()->server); /* it waits a second, and the database plays no part */
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    listen_to(session, queue, note_and_hold, &released);
    fx_put(queue, "m");
    EXPECT_NOTES("m");
    RM_EXPECT_ERROR(rm_session_commit(session), RM_CONCURRENT, "a callback is inside");
    released = true;
    RM_WAIT_UNTIL(rm_session_commit(session) == RM_OK);
    RM_EXPECT_INT(fx_depth(queue), 0);
}

static rm_status hold_then_send(rm_session *session, rm_message *message, void *queue)
{
    note_and_hold(session, message, &released);
    fx_send(fx_sender(session, queue), "late");
    return RM_OK;
}

RM_TEST(rule_25_close_ends_a_receive_and_waits_for_a_listener)
{
    const char *queue = fx_queue(), *other = fx_queue();
    rm_session *blocked = fx_session(RM_AUTO_ACKNOWLEDGE);
    task *receiving = block_in_receive(blocked, fx_receiver(blocked, other));
    rm_session_free(blocked);
    finish_task(receiving);

    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    listen_to(session, queue, hold_then_send, (void *)other);
    put_all(queue, "a b");
    EXPECT_NOTES("a");
    task *closers[] = {start_task(close_session, session), start_task(close_session, session)};
    rm_session_mode mode = RM_TRANSACTED;
    RM_WAIT_UNTIL(rm_session_get_mode(session, &mode) == RM_ILLEGAL_STATE);
    RM_EXPECT_TEXT(drain(queue, 1), "b");
    RM_EXPECT(!task_done(closers[0]) && !task_done(closers[1]));
    released = true;
    finish_task(closers[0]);
    finish_task(closers[1]);
    RM_EXPECT_INT(fx_depth(queue), 0);
    RM_EXPECT_TEXT(drain(other, 1), "late");
}

RM_TEST(rule_26_close_rolls_back_and_acknowledges_nothing)
{
    const char *queue = fx_queue(), *out = fx_queue();
    put_all(queue, "a b");
    rm_session *transacted = fx_session(RM_TRANSACTED), *client = fx_session(RM_CLIENT_ACKNOWLEDGE);
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(transacted, queue)), "a");
    fx_send(fx_sender(transacted, out), "never");
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(client, queue)), "b");
    RM_EXPECT_OK(rm_session_close(transacted));
    RM_EXPECT_OK(rm_session_close(client));
    listen_to(fx_session(RM_AUTO_ACKNOWLEDGE), queue, note_delivery, NULL);
    EXPECT_NOTES("a#2 b#2");
    RM_EXPECT_INT(fx_depth(out), 0);
}

RM_TEST(rule_27_a_closed_session_refuses_all_but_close)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue), *other = NULL;
    rm_receiver *receiver = fx_receiver(session, queue);
    RM_EXPECT_OK(rm_session_close(session));
    rm_message *message = NULL;
    SQLHDBC handle = NULL;
    RM_EXPECT_ERROR(rm_session_commit(session), RM_ILLEGAL_STATE, "closed");
    RM_EXPECT_STATUS(rm_session_rollback(session), RM_ILLEGAL_STATE);
    RM_EXPECT_STATUS(rm_session_odbc(session, &handle), RM_ILLEGAL_STATE);
    RM_EXPECT_STATUS(rm_sender_open(session, queue, &other), RM_ILLEGAL_STATE);
    RM_EXPECT_STATUS(rm_sender_send(sender, new_text("m")), RM_ILLEGAL_STATE);
    RM_EXPECT_STATUS(rm_receiver_receive(receiver, RM_NO_WAIT, &message), RM_ILLEGAL_STATE);
    RM_EXPECT_STATUS(rm_receiver_set_listener(receiver, note_text, NULL), RM_ILLEGAL_STATE);
    RM_EXPECT_OK(rm_sender_close(sender));
    RM_EXPECT_OK(rm_receiver_close(receiver));
    RM_EXPECT_OK(rm_session_close(session));
}

static rm_status fail_a_once(rm_session *session, rm_message *message, void *context)
{
    note_delivery(session, message, context);
    bool redelivered = false;
    RM_EXPECT_OK(rm_message_get_redelivered(message, &redelivered));
    if (redelivered)
        RM_EXPECT_TEXT(string_property(message, RM_PROPERTY_LAST_ERROR), "not yet");
    return redelivered || strcmp(text_of(message), "a") != 0 ? RM_OK : rm_fail(RM_FAILED, "not yet");
}

static void fail_first_delivery(rm_session_mode mode, const char *expected, int64_t depth)
{
    const char *queue = fx_queue();
    put_all(queue, "a b");
    listen_to(fx_session(mode), queue, fail_a_once, NULL);
    EXPECT_NOTES(expected);
    RM_WAIT_UNTIL(fx_depth(queue) == depth);
}

RM_TEST(rule_28_a_failed_listener_gets_the_message_again_under_auto)
{
    fail_first_delivery(RM_AUTO_ACKNOWLEDGE, "a#1 a#2 b#1", 0);
}

RM_TEST(rule_28_a_failed_listener_gets_the_message_again_under_dups_ok)
{
    fail_first_delivery(RM_DUPS_OK_ACKNOWLEDGE, "a#1 a#2 b#1", 0);
}

RM_TEST(rule_29_a_failed_listener_gets_the_next_message_under_client_acknowledge)
{
    fail_first_delivery(RM_CLIENT_ACKNOWLEDGE, "a#1 b#1 a#2", 2);
}

RM_TEST(rule_29_a_failed_listener_gets_the_next_message_in_a_transaction)
{
    fail_first_delivery(RM_TRANSACTED, "a#1 b#1 a#2", 2);
}

static rm_status receive_and_fail_once(rm_session *session, rm_message *message, void *receiver)
{
    if (delivery_count(message) == 1)
        note("%s", fx_receive_text(receiver));
    return fail_a_once(session, message, NULL);
}

RM_TEST(a_receive_inside_a_listener_does_not_acknowledge_the_listeners_message)
{
    const char *queue = fx_queue(), *other = fx_queue();
    fx_put(queue, "a");
    fx_put(other, "inner");
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    listen_to(session, queue, receive_and_fail_once, fx_receiver(session, other));
    EXPECT_NOTES("inner a#1 a#2");
    RM_EXPECT_INT(fx_depth(other), 0);
}

typedef struct own_objects {
    rm_connection *connection;
    rm_receiver *receiver;
} own_objects;

static rm_status end_itself(rm_session *session, rm_message *message, void *context)
{
    const own_objects *own = context;
    const char *how = text_of(message);
    if (strcmp(how, "unset") == 0)
        RM_EXPECT_OK(rm_receiver_set_listener(own->receiver, NULL, NULL));
    else if (strcmp(how, "close-receiver") == 0)
        RM_EXPECT_OK(rm_receiver_close(own->receiver));
    else if (strcmp(how, "free-receiver") == 0)
        rm_receiver_free(own->receiver);
    else if (strcmp(how, "close-session") == 0)
        RM_EXPECT_OK(rm_session_close(session));
    else if (strcmp(how, "free-session") == 0)
        rm_session_free(session);
    else if (strcmp(how, "stop") == 0)
        RM_EXPECT_OK(rm_connection_stop(own->connection));
    else if (strcmp(how, "close") == 0)
        RM_EXPECT_OK(rm_connection_close(own->connection));
    else
        rm_connection_free(own->connection);
    note("%s", how);
    return RM_OK;
}

RM_TEST(a_listener_may_stop_close_or_free_what_it_runs_on)
{
    static const char *const ways[] = {"free",          "close",         "unset",        "close-receiver",
                                       "free-receiver", "close-session", "free-session", "stop"};
    const char *queue = fx_queue();
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        own_objects *own = fx_alloc(sizeof *own);
        own->connection = i == 1 ? fx_connect(fx_url()) : fx_connection();
        if (i == 0) {
            RM_EXPECT_OK(rm_connection_open(NULL, &own->connection));
            RM_EXPECT_OK(rm_connection_start(own->connection));
        }
        own->receiver = fx_receiver(session_on(own->connection, RM_AUTO_ACKNOWLEDGE), queue);
        RM_EXPECT_OK(rm_receiver_set_listener(own->receiver, end_itself, own));
        put_all(queue, fx_format("%s next", ways[i]));
        RM_WAIT_UNTIL(note_count() == i + 1 && fx_depth(queue) == 1);
        if (strcmp(ways[i], "stop") != 0)
            RM_EXPECT_TEXT(drain(queue, 1), "next");
    }
    RM_EXPECT_OK(rm_connection_stop(fx_connection()));
    RM_EXPECT_TEXT(notes(), "free close unset close-receiver free-receiver close-session free-session stop");
}

static rm_status close_the_other(rm_session *session, rm_message *message, void *other)
{
    running++;
    RM_WAIT_UNTIL(running == 2);
    RM_EXPECT_OK(rm_connection_stop(fx_connection()));
    RM_EXPECT_OK(rm_session_close(other));
    return note_text(session, message, NULL);
}

RM_TEST(two_listeners_may_close_each_other)
{
    const char *queue = fx_queue();
    rm_session *one = fx_session(RM_AUTO_ACKNOWLEDGE), *other = fx_session(RM_AUTO_ACKNOWLEDGE);
    listen_to(one, queue, close_the_other, other);
    listen_to(other, queue, close_the_other, one);
    put_all(queue, "m m");
    EXPECT_NOTES("m m");
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
}
