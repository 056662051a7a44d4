/* Tables from different moments, as a restore of only some leaves them. */
#include <string.h>

#include "restore/tools.h"

static const fx_store *own_store(void)
{
    RM_ONLY_IF(fx_database()->durable);
    fx_use_own_store();
    return fx_default_store();
}

static void save(const char *table)
{
    run_script(fx_default_store(), fx_format("CREATE TABLE saved_%s AS SELECT * FROM %s", table, table));
}

static void put_back(const char *table)
{
    run_script(fx_default_store(),
               fx_format("DELETE FROM %s; INSERT INTO %s %s SELECT * FROM saved_%s", table, table,
                         fx_on("postgresql") ? "OVERRIDING SYSTEM VALUE" : "", table));
}

static void expect_mended(const char *fault)
{
    const fx_store *store = fx_default_store();
    expect_problem(store->url, fault);
    /* The application's account can do it too. */
    fx_result result = fx_rmctl(NULL, "init");
    expect_success(result);
    RM_EXPECT_CONTAINS(result.err, fault);
    expect_sound(store->url);
    RM_EXPECT_TEXT(run_init(store), "");
}

/* Each text's first letter is its group. */
static void put_in_groups(const char *queue, const char *texts)
{
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    for (char *rest = fx_format("%s", texts), *text; (text = strsep(&rest, " ")) != NULL;)
        RM_EXPECT_OK(
            rm_sender_send(fx_sender(session, queue),
                           from_json(fx_format("{\"text\":\"%s\",\"properties\":{\"JMSXGroupID\":\"%c\"}}",
                                               text, text[0]))));
}

static void consume(const char *queue, int count)
{
    expect_success(fx_rmctl(NULL, "receive", queue, "--count", fx_format("%d", count), "--wait", "30s"));
}

RM_TEST(messages_restored_below_the_floors_are_delivered_to_a_running_consumer)
{
    const fx_store *store = own_store();
    const char *queue = fx_queue();
    put_numbers(queue, 2);
    save("rm_message");
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    rm_receiver *receiver = fx_receiver(session, queue);
    for (int round = 0; round < 3; round++) {
        put_numbers(queue, 300);
        for (int i = round == 0 ? -2 : 0; i < 300; i++)
            fx_receive(receiver);
    }
    expect_nothing(receiver);
    if (fx_on("postgresql") && !fx_on_stand_in())
        run_script(store, "SELECT rm_prune()");
    put_back("rm_message");
    expect_mended("below where its consumers start to look");
    RM_EXPECT_TEXT(fx_receive_text(receiver), "0");
    RM_EXPECT_TEXT(fx_receive_text(receiver), "1");
}

RM_CHILD(hold_one)
{
    fx_receive(fx_receiver(fx_session(RM_TRANSACTED), argument));
    fx_say("holding");
    fx_listen();
}

static void lose_a_claims_record(const char *table)
{
    const fx_store *store = own_store();
    const char *queue = fx_queue();
    put_numbers(queue, 3);
    fx_process *consumer = fx_spawn(hold_one, "%s", queue);
    fx_await(consumer, "holding");
    fx_freeze(consumer);
    run_script(store, fx_format("DELETE FROM %s", table));
    fx_kill(consumer);
    expect_mended("claimed by nobody");
    expect_texts(fx_connection(), queue, "0 1 2");
}

RM_TEST(a_message_whose_claim_was_not_restored_is_freed)
{
    lose_a_claims_record("rm_claim");
}

RM_TEST(a_message_whose_owner_was_not_restored_is_freed)
{
    lose_a_claims_record("rm_owner");
}

static const char *grouped_queue(void)
{
    rm_queue_options grouped = RM_QUEUE_OPTIONS_INIT;
    grouped.grouped = true;
    return fx_queue_with(&grouped);
}

RM_TEST(groups_older_than_their_messages_go_on_in_order)
{
    own_store();
    const char *queue = grouped_queue();
    put_in_groups(queue, "a1 a2 a3");
    save("rm_group");
    consume(queue, 1);
    put_back("rm_group");
    expect_mended("behind a message that is gone");
    put_in_groups(queue, "a4");
    expect_texts(fx_connection(), queue, "a2 a3 a4");
}

RM_TEST(groups_newer_than_their_messages_go_on_in_order)
{
    own_store();
    const char *queue = grouped_queue();
    put_in_groups(queue, "a1 a2 a3 a4");
    save("rm_message");
    consume(queue, 2);
    put_back("rm_message");
    expect_mended("group");
    expect_texts(fx_connection(), queue, "a1 a2 a3 a4");
}

RM_TEST(groups_that_have_lost_their_rows_and_heads_go_on_in_order)
{
    const fx_store *store = own_store();
    const char *queue = grouped_queue();
    put_in_groups(queue, "a1 a2 a3");
    run_script(store, "DELETE FROM rm_group; DELETE FROM rm_message WHERE lane < 10");
    expect_mended("groups do not know of");
    expect_texts(fx_connection(), queue, "a2 a3");
}

static void reject_first(const char *queue)
{
    rm_session *session = fx_session(RM_TRANSACTED);
    fx_receive(fx_receiver(session, queue));
    RM_EXPECT_OK(rm_session_reject(session, "no"));
    RM_EXPECT_OK(rm_session_close(session));
}

RM_TEST(a_dead_letter_goes_on_holding_its_successors_unless_it_is_lost)
{
    const fx_store *store = own_store();
    rm_queue_options serial = RM_QUEUE_OPTIONS_INIT;
    serial.serial = true;
    const char *queues[] = {fx_queue_with(&serial), grouped_queue()}, *elsewhere = fx_queue();
    for (size_t i = 0; i < 2; i++) {
        put_in_groups(queues[i], "a1 a2");
        reject_first(queues[i]);
    }
    RM_EXPECT_TEXT(run_init(store), "");
    /* As in a backout queue that is no longer theirs. */
    run_script(store, fx_format("UPDATE rm_message SET queue_id = (SELECT id FROM rm_queue WHERE name = "
                                "'%s') WHERE fate IS NOT NULL",
                                elsewhere));
    RM_EXPECT_TEXT(run_init(store), "");
    run_script(store, "DELETE FROM rm_message WHERE fate IS NOT NULL");
    expect_mended("behind a message that is gone");
    for (size_t i = 0; i < 2; i++)
        expect_texts(fx_connection(), queues[i], "a2");
}

RM_TEST(a_depth_and_kept_copies_are_made_to_agree_with_the_messages)
{
    own_store();
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_depth = 3;
    options.keep_ms = 3600000;
    const char *queue = fx_queue_with(&options);
    put_numbers(queue, 2);
    save("rm_message");
    consume(queue, 2);
    put_back("rm_message");
    expect_problem(fx_url(), "kept copies");
    expect_mended("counts its depth wrongly");
    fx_put(queue, "2");
    RM_EXPECT_CONTAINS(fx_rmctl(NULL, "send", queue, "3").err, "full");
    expect_texts(fx_connection(), queue, "0 1 2");
}

RM_TEST(a_definition_newer_than_its_other_rows_is_used)
{
    own_store();
    const char *queue = fx_queue();
    put_numbers(queue, 2);
    save("rm_head");
    expect_success(fx_rmctl(NULL, "queue", "alter", queue, "--max-deliveries", "3"));
    put_back("rm_head");
    expect_mended("outdated");
    expect_texts(fx_connect(fx_url()), queue, "0 1");
}

RM_TEST(messages_whose_queue_is_lost_get_one)
{
    const fx_store *store = own_store();
    save("rm_queue");
    put_in_groups(grouped_queue(), "a1 a2");
    fx_queue();
    put_back("rm_queue");
    expect_mended("whose definition is lost");
    const char *found = run_script(store, "SELECT name FROM rm_queue WHERE name <> 'RM.DEAD'");
    RM_EXPECT_CONTAINS(found, "RM.FOUND.");
    expect_texts(fx_connect(fx_url()), fx_format("%.*s", (int)strlen(found) - 1, found), "a1 a2");
    RM_EXPECT_TEXT(run_script(store, "SELECT count(*) FROM rm_head"), "2\n");
}

RM_TEST(new_messages_come_after_restored_ones_with_higher_ids)
{
    RM_ONLY_IF(!fx_on_stand_in());
    const fx_store *store = own_store();
    rm_queue_options keeping = RM_QUEUE_OPTIONS_INIT;
    keeping.keep_ms = 3600000;
    const char *queue = fx_queue_with(&keeping);
    put_numbers(queue, 2);
    consume(queue, 1);
    run_script(store, "UPDATE rm_kept SET id = id + 1000");
    if (fx_on("postgresql"))
        run_script(store, "ALTER TABLE rm_message ALTER id RESTART; ALTER TABLE rm_queue ALTER id RESTART");
    expect_problem(store->url, "the counter of message ids is behind");
    RM_EXPECT_CONTAINS(run_init(store), "the counter of message ids is behind");
    expect_sound(store->url);
    fx_put(queue, "2");
    expect_texts(fx_connect(fx_url()), queue, "1 2");
    fx_queue();
}

RM_TEST(a_store_in_use_has_no_fault)
{
    const fx_store *store = own_store();
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.grouped = true;
    options.max_depth = 1000;
    options.keep_ms = 3600000;
    const char *queues[] = {fx_queue_with(&options), fx_queue()};
    fx_process *consumers[2];
    for (size_t i = 0; i < 2; i++) {
        for (int round = 0; round < 20; round++)
            put_in_groups(queues[i], "a b c d e");
        consumers[i] = fx_start_rmctl("consume", queues[i], "--", "true");
    }
    do
        RM_EXPECT_TEXT(run_init(store), "");
    while (fx_depth(queues[0]) + fx_depth(queues[1]) > 0);
    for (size_t i = 0; i < 2; i++)
        RM_EXPECT(fx_running(consumers[i]));
}

RM_TEST(doctor_names_a_queue_whose_timers_wait_for_a_lock)
{
    RM_ONLY_IF(fx_database()->server);
    const fx_store *store = own_store();
    const char *queue = fx_queue();
    expect_success(fx_rmctl(NULL, "send", queue, "late", "--delay", "1h"));
    RM_EXPECT_OK(rm_connection_close(fx_connection()));
    run_script(store, "UPDATE rm_message SET due_at = sent_at - 7200000, wake_at = sent_at - 7200000");
    SQLHDBC handle = fx_odbc();
    fx_sql_int(handle, "SELECT id FROM %srm_message FOR UPDATE", store->prefix);
    RM_EXPECT_CONTAINS(fx_rmctl(NULL, "doctor").out, fx_format("'%s', 2 hours late, wait for rows", queue));
    RM_EXPECT_CONTAINS(fx_rmctl(NULL, "--url", store->monitor_url, "doctor").out, "2 hours late");
    end_transaction(handle, SQL_ROLLBACK);
    RM_EXPECT_CONTAINS(fx_rmctl(NULL, "doctor").out, "no background work is held up");
}
