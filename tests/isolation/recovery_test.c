/* Who is taken for dead, what becomes of its messages, and carrying on after a restore. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"
#include "support/proxy.h"

enum { CROWD = 3000 };

/* Without a lock only silence tells of a kill, so the limit on that is short. */
static rm_connection *mortal_connection(void)
{
    bool has_lock = !fx_on_stand_in() && !(fx_on("postgresql") && fx_behind_pooler());
    return fx_connect(fx_url_with(fx_url(), has_lock ? "silence_timeout=1h" : "silence_timeout=2s"));
}

/* The argument is a count and queues, with commas between them. */
RM_CHILD(hold_from_each)
{
    char *queues = fx_format("%s", argument);
    long count = strtol(strsep(&queues, ","), NULL, 10);
    rm_session *session = session_on(mortal_connection(), RM_TRANSACTED);
    while (queues != NULL) {
        rm_receiver *receiver = fx_receiver(session, strsep(&queues, ","));
        for (long i = 0; i < count; i++)
            fx_receive(receiver);
    }
    fx_say("holding");
    fx_listen();
}

static void hold_and_die(const char *argument)
{
    fx_process *child = fx_spawn(hold_from_each, "%s", argument);
    fx_await(child, "holding");
    fx_kill(child);
}

RM_TEST(a_killed_consumers_crowd_of_messages_goes_back_and_is_claimed_in_bulk)
{
    RM_ONLY_IF(fx_database()->durable);
    const char *queue = fx_queue();
    put_numbers(queue, CROWD);
    hold_and_die(fx_format("%d,%s", CROWD, queue));
    uint64_t before = statistics_of(fx_connection()).statements;
    rm_receiver *receiver = fx_receiver(fx_session(RM_TRANSACTED), queue);
    for (int i = 0; i < CROWD; i++) {
        rm_message *message = fx_receive(receiver);
        RM_EXPECT_TEXT(text_of(message), fx_format("%d", i));
        RM_EXPECT_INT(delivery_count(message), 2);
    }
    RM_EXPECT(statistics_of(fx_connection()).claims < CROWD / 10);
    RM_EXPECT(fx_on_stand_in() || statistics_of(fx_connection()).statements - before < CROWD / 2);
}

RM_TEST(a_dead_consumers_blocked_queue_does_not_keep_its_other_messages)
{
    RM_ONLY_IF(fx_database()->server);
    const char *blocked = grouped_queue(0), *other = fx_queue();
    put(blocked, "blocked", (terms){.group = "a"});
    fx_put(other, "free");
    SQLHDBC dba = handle_at("READ COMMITTED");
    fx_sql_int(dba, "SELECT 1 FROM %s WHERE queue_id = %lld FOR UPDATE", table("rm_group"), id_of(blocked));
    hold_and_die(fx_format("1,%s,%s", blocked, other));
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), other)), "free");
    end_transaction(dba, SQL_ROLLBACK);
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), blocked)), "blocked");
}

RM_CHILD(own_temporary_queues)
{
    rm_connection *connection = mortal_connection();
    rm_session *session = session_on(connection, RM_TRANSACTED);
    const char *name = NULL;
    for (int i = 0; i < 20; i++) {
        RM_EXPECT_OK(rm_queue_create_temporary(connection, &name));
        if (i == 0)
            fx_say("first %s", name);
    }
    fx_receive(fx_receiver(session, argument));
    fx_say("holding");
    fx_listen();
}

static int64_t temporary_queues(void)
{
    return fx_sql_int(NULL, "SELECT count(*) FROM %s WHERE owner <> 0", table("rm_queue"));
}

RM_TEST(an_open_send_to_a_dead_owners_temporary_queue_keeps_only_that_queue)
{
    RM_ONLY_IF(fx_database()->server);
    fx_use_own_store();
    const char *queue = fx_queue();
    fx_put(queue, "order");
    fx_process *child = fx_spawn(own_temporary_queues, "%s", queue);
    fx_await(child, "holding");
    const char *said = fx_await(child, "first ") + strlen("first ");
    SQLHDBC handle = fx_odbc();
    RM_EXPECT_OK(try_send(session_on_handle(handle), fx_format("%.*s", (int)strcspn(said, "\n"), said),
                          "reply", (terms){0}));
    fx_kill(child);
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue)), "order");
    RM_WAIT_UNTIL(temporary_queues() == 1);
    end_transaction(handle, SQL_COMMIT);
    RM_WAIT_UNTIL(temporary_queues() == 0);
}

/* Takes poison, then the job if it is given it, and crashes. "two" gives each a connection of its own. */
RM_CHILD(crash_beside_a_job)
{
    rm_connection *connection = mortal_connection();
    rm_session *poisoned = session_on(connection, RM_TRANSACTED);
    rm_session *healthy =
        session_on(strcmp(argument, "two") == 0 ? mortal_connection() : connection, RM_TRANSACTED);
    rm_message *message;
    fx_receive(fx_receiver(healthy, "jobs"));
    RM_EXPECT_OK(rm_receiver_receive(fx_receiver(poisoned, "poison"), TEST_PATIENCE_MS, &message));
    raise(SIGKILL);
}

RM_TEST(a_crash_buries_no_suspect_that_had_company_on_any_connection_of_its_process)
{
    RM_ONLY_IF(fx_database()->durable);
    fx_use_own_store();
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_deliveries = 1;
    RM_EXPECT_OK(rm_queue_create(fx_connection(), "jobs", &options));
    RM_EXPECT_OK(rm_queue_create(fx_connection(), "poison", NULL));
    fx_put("jobs", "healthy");
    for (int crash = 0; crash < 3; crash++) {
        fx_put("poison", "fresh");
        RM_EXPECT_INT(fx_wait(fx_spawn(crash_beside_a_job, "%s", crash < 2 ? "one" : "two")), 128 + SIGKILL);
        fx_receive(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), "poison"));
    }
    RM_EXPECT_INT(delivery_count(fx_receive(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), "jobs"))), 4);
}

RM_TEST(a_suspects_last_delivery_waits_for_other_work_but_not_past_the_receives_timeout)
{
    RM_ONLY_IF(fx_database()->durable);
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_deliveries = 2;
    const char *queue = fx_queue_with(&options), *other = fx_queue();
    fx_put(queue, "suspect");
    fx_put(other, "busy");
    hold_and_die(fx_format("1,%s", queue));
    rm_session *busy = fx_session(RM_TRANSACTED);
    fx_receive(fx_receiver(busy, other));
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT suspect FROM %s WHERE queue_id = %lld", table("rm_message"),
                             id_of(queue)) == 1);
    rm_receiver *receiver = fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue);
    expect_nothing(receiver);
    RM_EXPECT_OK(rm_session_commit(busy));
    RM_EXPECT_TEXT(fx_receive_text(receiver), "suspect");
}

static rm_status hang(rm_session *session, rm_message *message, void *started)
{
    (void)session, (void)message;
    *(_Atomic bool *)started = true;
    for (;;)
        pause();
    return RM_OK;
}

RM_CHILD(stop_in_vain)
{
    static _Atomic bool started;
    rm_handler *handler = NULL;
    RM_EXPECT_OK(rm_handler_start(mortal_connection(), argument, hang, &started, NULL, &handler));
    RM_WAIT_UNTIL(started);
    RM_EXPECT_STATUS(rm_handler_stop(handler, 1), RM_TIMEOUT);
    raise(SIGKILL);
}

RM_TEST(a_kill_after_a_stop_that_timed_out_uses_up_no_delivery)
{
    RM_ONLY_IF(fx_database()->durable);
    const char *queue = fx_queue();
    fx_put(queue, "long job");
    RM_EXPECT_INT(fx_wait(fx_spawn(stop_in_vain, "%s", queue)), 128 + SIGKILL);
    RM_EXPECT_INT(delivery_count(fx_receive(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue))), 1);
}

RM_CHILD(commit_when_told)
{
    rm_session *session = session_on(fx_connect(fx_url_with(fx_url(), "silence_timeout=2s")), RM_TRANSACTED);
    fx_receive(fx_receiver(session, argument));
    fx_say("holding");
    fx_listen();
    RM_EXPECT_OK(rm_session_commit(session));
}

/* The freeze makes sure that the consumer loses the race for the first write after the pause. */
RM_TEST(a_pause_of_the_database_takes_no_message_from_a_live_consumer)
{
    RM_ONLY_IF(fx_database()->server);
    fx_use_own_store();
    const char *queue = fx_queue();
    rm_message *message;
    fx_put(queue, "long job");
    fx_process *child = fx_spawn(commit_when_told, "%s", queue);
    fx_await(child, "holding");
    rm_receiver *rival = fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue);
    expect_nothing(rival);
    outlive_servers_grace();
    SQLHDBC dump = fx_odbc_connect(fx_default_store()->admin_odbc);
    fx_freeze(child);
    fx_sql(dump, fx_on("mysql") ? "LOCK TABLES %s READ" : "BEGIN; LOCK TABLE %s IN SHARE MODE",
           table("rm_owner"));
    RM_EXPECT(rm_receiver_receive(rival, 3500, &message) != RM_OK);
    fx_sql(dump, fx_on("mysql") ? "UNLOCK TABLES" : "ROLLBACK");
    test_sleep_ms(150);
    fx_signal(child, SIGCONT);
    RM_EXPECT_STATUS(rm_receiver_receive(rival, 1000, &message), RM_NO_MESSAGE);
    fx_write_input(child, "\n");
    RM_EXPECT_INT(fx_wait(child), 0);
}

RM_CHILD(commit_through)
{
    char *queue = fx_format("%s", argument);
    rm_session *session = session_on(fx_connect(strsep(&queue, " ")), RM_TRANSACTED);
    fx_receive(fx_receiver(session, queue));
    fx_say("holding");
    fx_listen();
    RM_EXPECT_OK(rm_session_commit(session));
}

/* Both are cut off from new connections, as by a limit on them, but only the holder loses those that it has.
 */
RM_TEST(a_consumer_that_cannot_connect_again_while_nobody_can_keeps_its_message)
{
    RM_ONLY_IF(fx_database()->server && !fx_behind_pooler());
    const char *queue = fx_queue();
    rm_message *message;
    fx_proxy *holders = fx_proxy_start(fx_default_store()->port),
             *rivals = fx_proxy_start(fx_default_store()->port);
    fx_put(queue, "long job");
    RM_EXPECT_OK(rm_connection_close(fx_connection()));
    fx_process *child = fx_spawn(commit_through, "%s %s", fx_proxy_url(holders, fx_url()), queue);
    fx_await(child, "holding");
    rm_connection *connection = fx_connect(fx_url_with(fx_proxy_url(rivals, fx_url()), "doorbell=off"));
    rm_receiver *rival = fx_receiver(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue);
    expect_nothing(rival);
    outlive_servers_grace();
    fx_proxy_set(rivals, FX_PROXY_FULL);
    fx_proxy_set(holders, FX_PROXY_DOWN);
    RM_EXPECT(rm_receiver_receive(rival, 3000, &message) != RM_OK);
    fx_proxy_set(holders, FX_PROXY_OPEN);
    fx_write_input(child, "\n");
    RM_EXPECT_INT(fx_wait(child), 0);
}

static const char *const restored_tables[] = {"rm_message", "rm_head",   "rm_claim",
                                              "rm_owner",   "rm_notice", NULL};

static void back_up(void)
{
    for (const char *const *name = restored_tables; *name != NULL; name++)
        fx_sql(NULL, "CREATE TABLE %s_copy AS SELECT * FROM %s", table(*name), table(*name));
}

/* In one transaction, and with no connection lost. */
static void restore(void)
{
    SQLHDBC dba = fx_odbc_connect(fx_default_store()->admin_odbc);
    fx_sql(dba, fx_on("sqlite") ? "BEGIN IMMEDIATE" : "BEGIN");
    for (const char *const *name = restored_tables; *name != NULL; name++) {
        fx_sql(dba, "DELETE FROM %s", table(*name));
        fx_sql(dba, "INSERT INTO %s %s SELECT * FROM %s_copy", table(*name),
               fx_on("postgresql") ? "OVERRIDING SYSTEM VALUE" : "", table(*name));
    }
    if (fx_on("postgresql") && !fx_on_stand_in())
        fx_sql(dba, "UPDATE %s SET started_at = 0", table("rm_server"));
    fx_sql(dba, "COMMIT");
}

RM_TEST(a_running_receiver_gets_all_that_a_restore_brings_back_even_what_it_held_then)
{
    RM_ONLY_IF(fx_database()->durable);
    fx_use_own_store();
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = NULL;
    RM_EXPECT_OK(rm_receiver_open(session, queue, "JMSPriority = 4", &receiver));
    put_numbers(queue, 3);
    fx_receive(receiver);
    back_up();
    fx_receive(receiver);
    fx_receive(receiver);
    RM_EXPECT_OK(rm_session_commit(session));
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT count(*) FROM %s", table("rm_claim")) == 0);
    const char *beats = fx_format("SELECT (SELECT max(beats) FROM %s) - (SELECT max(beats) FROM %s_copy)",
                                  table("rm_owner"), table("rm_owner"));
    RM_WAIT_UNTIL(fx_sql_int(NULL, "%s", beats) > 0);
    restore();
    unsigned seen = 0;
    for (int i = 0; i < 3; i++)
        seen |= 1U << (fx_receive_text(receiver)[0] - '0');
    RM_EXPECT_INT(seen, 7);
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_INT(fx_depth(queue), 0);
}
