/* What is done for many messages at once takes few statements, and comes out as it would one by one. */
#include <pthread.h>
#include <rm/admin.h>

#include "common.h"

enum { MANY = 1200 };

static uint64_t statements(void)
{
    return statistics_of(fx_connection()).statements;
}

/* The bound leaves room for the chores of a slow run. HiRDB's SQL has no lists. */
static void expect_few_since(uint64_t start)
{
    uint64_t count = statements() - start;
    if (!fx_on_stand_in() && count > MANY / 2)
        RM_ABORT("%d messages took %llu statements", MANY, (unsigned long long)count);
}

/* Its claims are as large as can be, whatever the pace. */
static rm_receiver *eager_receiver(rm_session *session, const char *queue, const char *selector)
{
    rm_receiver_options options = RM_RECEIVER_OPTIONS_INIT;
    rm_receiver *receiver = NULL;
    options.read_ahead = RM_ON;
    options.read_ahead_messages = MANY;
    options.refill_percent = 0;
    options.hand_back_ms = TEST_PATIENCE_MS;
    RM_EXPECT_OK(rm_receiver_open_with(session, queue, selector, &options, &receiver));
    return receiver;
}

/* @p group may be NULL. */
static void send_number(rm_sender *sender, int number, const char *group, const rm_send_options *options)
{
    rm_message *message = new_text(fx_format("%d", number));
    RM_EXPECT_OK(rm_message_set_int_property(message, "number", number));
    if (group != NULL)
        RM_EXPECT_OK(rm_message_set_string_property(message, "JMSXGroupID", group));
    RM_EXPECT_OK(rm_sender_send_with(sender, message, options));
}

static void put_many(const char *queue, const rm_send_options *options)
{
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    for (int i = 0; i < MANY; i++)
        send_number(sender, i, NULL, options);
    RM_EXPECT_OK(rm_session_commit(session));
}

static void drain_many(const char *queue)
{
    rm_session *session = fx_session(RM_TRANSACTED);
    expect_numbers(eager_receiver(session, queue, NULL), 0, MANY);
    RM_EXPECT_OK(rm_session_commit(session));
}

static int64_t change(const char *queue, rm_admin_action action, const char *to_queue)
{
    rm_message_filter filter = RM_MESSAGE_FILTER_INIT;
    rm_admin_change wanted = RM_ADMIN_CHANGE_INIT(action);
    int64_t count = 0;
    filter.queue = queue;
    wanted.to_queue = to_queue;
    RM_EXPECT_OK(rm_admin_change_messages(fx_connection(), &filter, &wanted, &count));
    return count;
}

RM_TEST(a_selector_claims_its_matches_together)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    put_many(queue, NULL);
    uint64_t start = statements();
    rm_receiver *receiver = eager_receiver(session, queue, "number <> 7");
    expect_numbers(receiver, 0, 7);
    expect_numbers(receiver, 8, MANY);
    RM_EXPECT_OK(rm_session_commit(session));
    expect_few_since(start);
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RM_TEST(a_browser_whose_selector_takes_most_reads_their_bodies_together)
{
    const char *queue = fx_queue();
    rm_browser *browser = NULL;
    put_many(queue, NULL);
    uint64_t start = statements();
    RM_EXPECT_OK(rm_browser_open(fx_session(RM_TRANSACTED), queue, "number > 0", &browser));
    for (int number = 1; number < MANY; number++) {
        rm_message *message = NULL;
        RM_EXPECT_OK(rm_browser_next(browser, &message));
        RM_EXPECT_TEXT(text_of(message), fx_format("%d", number));
        rm_message_free(message);
    }
    expect_few_since(start);
}

/* Gives the statements that it took. */
static uint64_t receive_with_new_receiver(const char *queue, const char *selector, int number)
{
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = NULL;
    uint64_t start = statements();
    RM_EXPECT_OK(rm_receiver_open(session, queue, selector, &receiver));
    expect_numbers(receiver, number, number + 1);
    uint64_t count = statements() - start;
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_OK(rm_session_close(session));
    return count;
}

RM_TEST(a_new_receiver_does_not_read_again_what_its_selector_rejected)
{
    enum { ROUNDS = 12 };
    const char *queue = fx_queue();
    uint64_t anew = UINT64_MAX, resumed = UINT64_MAX;
    put_many(queue, NULL);
    /* The least of several, since chores run statements too. */
    for (int number = MANY - 2 * ROUNDS; number < MANY; number += 2) {
        const char *selector = fx_format("number >= %d", number);
        uint64_t first = receive_with_new_receiver(queue, selector, number);
        uint64_t second = receive_with_new_receiver(queue, selector, number + 1);
        anew = first < anew ? first : anew;
        resumed = second < resumed ? second : resumed;
    }
    RM_EXPECT(resumed + 3 <= anew);
}

RM_TEST(a_new_receiver_finds_what_came_back_since_the_last_one_closed)
{
    const char *queue = fx_queue(), *other = fx_queue(), *selector = "number = 0 OR number >= 1000";
    rm_session *rival = session_on(fx_connect(fx_url()), RM_TRANSACTED);
    put_many(queue, NULL);
    put_many(other, NULL);
    expect_numbers(fx_receiver(rival, queue), 0, 1);
    receive_with_new_receiver(queue, selector, 1000);
    RM_EXPECT_OK(rm_session_close(rival));
    receive_with_new_receiver(other, selector, 0);
    receive_with_new_receiver(queue, selector, 0);
    receive_with_new_receiver(queue, selector, 1001);
}

RM_TEST(a_new_receiver_does_not_read_again_the_notices_that_the_last_one_saw)
{
    enum { ROUNDS = 200 };
    RM_ONLY_IF(fx_on("postgresql") && !fx_on_stand_in() && !fx_behind_pooler());
    fx_use_own_store();
    const char *queue = fx_queue();
    rm_connection *connection = fx_connect(fx_url_with(fx_url(), "app_id=reopening&doorbell=off"));
    for (int round = 0; round < ROUNDS; round++) {
        rm_session *session = session_on(connection, RM_AUTO_ACKNOWLEDGE);
        fx_send(fx_sender(session, queue), "0");
        expect_numbers(fx_receiver(session, queue), 0, 1);
        RM_EXPECT_OK(rm_session_close(session));
        /* Until a cursor has been saved, a new receiver starts from the rows themselves. */
        if (round == 0)
            fx_sql(NULL, "SELECT %srm_prune()", fx_default_store()->prefix);
    }
    RM_EXPECT_OK(rm_connection_close(connection));
    /* A session reports its counts as it ends. */
    RM_WAIT_UNTIL(
        fx_sql_int(NULL, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'reopening'") == 0);
    int64_t read = fx_sql_int(
        NULL, "SELECT idx_tup_fetch FROM pg_stat_user_tables WHERE relid = '%srm_notice'::regclass",
        fx_default_store()->prefix);
    if (read > ROUNDS * ROUNDS / 5)
        RM_ABORT("%d receivers read %lld notices", ROUNDS, (long long)read);
}

RM_TEST(a_receiver_that_would_read_ahead_claims_that_many_from_a_serial_queue)
{
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    attributes.serial = true;
    const char *queue = fx_queue_with(&attributes);
    put_many(queue, NULL);
    drain_many(queue);
    RM_EXPECT(statistics_of(fx_connection()).claims < 10);
}

RM_TEST(delays_run_out_together)
{
    fx_use_own_store();
    const char *queue = fx_queue();
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    options.delay_ms = 1;
    uint64_t start = statements();
    put_many(queue, &options);
    drain_many(queue);
    expect_few_since(start);
}

RM_TEST(messages_expire_and_are_retried_and_moved_together)
{
    fx_use_own_store();
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    const char *dead = attributes.backout_queue = fx_queue(), *other = fx_queue();
    const char *queue = fx_queue_with(&attributes);
    options.ttl_ms = 1;
    uint64_t start = statements();
    put_many(queue, &options);
    RM_WAIT_UNTIL(statistics_of(fx_connection()).expired >= MANY);
    RM_EXPECT_INT(fx_depth(dead), MANY);
    RM_EXPECT_INT(change(queue, RM_ADMIN_RETRY, NULL), MANY);
    RM_EXPECT_INT(change(queue, RM_ADMIN_MOVE, other), MANY);
    drain_many(other);
    expect_few_since(start);
}

RM_TEST(a_retry_finds_dead_letters_among_many_living)
{
    enum { LIVING = 20500 };
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    const char *dead = attributes.backout_queue = fx_queue(), *queue = fx_queue_with(&attributes);
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    for (int letter = 0; letter < 2; letter++) {
        put_numbers(dead, letter * LIVING);
        fx_put(queue, "dies");
        fx_receive(receiver);
        RM_EXPECT_OK(rm_session_reject(session, "no"));
        RM_EXPECT_OK(rm_session_commit(session));
    }
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    RM_EXPECT_INT(change(queue, RM_ADMIN_RETRY, NULL), 2);
    RM_EXPECT_INT(fx_depth(dead), LIVING);
}

RM_TEST(consumed_messages_are_kept_together)
{
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    attributes.keep_ms = 3600000;
    const char *queue = fx_queue_with(&attributes), *prefix = fx_default_store()->prefix;
    put_many(queue, NULL);
    uint64_t start = statements();
    drain_many(queue);
    expect_few_since(start);
    RM_EXPECT_INT(
        fx_sql_int(NULL,
                   "SELECT count(*) FROM %srm_kept WHERE queue_id = (SELECT id FROM %srm_queue WHERE "
                   "name = '%s')",
                   prefix, prefix, queue),
        MANY);
}

RM_TEST(delayed_messages_are_exported_and_imported_together)
{
    rm_send_options later = RM_SEND_OPTIONS_INIT;
    rm_export_options options = RM_EXPORT_OPTIONS_INIT;
    rm_export_totals totals = RM_EXPORT_TOTALS_INIT;
    FILE *file = tmpfile();
    RM_EXPECT(file != NULL);
    later.delay_ms = 3600000;
    options.queue = fx_queue();
    options.messages = true;
    put_many(options.queue, &later);
    uint64_t start = statements();
    RM_EXPECT_OK(rm_admin_export(fx_connection(), file, &options, NULL));
    /* They are still there, then gone, then remembered. */
    for (int round = 0; round < 3; round++) {
        rewind(file);
        RM_EXPECT_OK(rm_admin_import(fx_connection(), file, NULL, &totals));
        RM_EXPECT_INT(totals.skipped, round == 1 ? 0 : MANY);
        expect_few_since(start);
        RM_EXPECT_INT(change(options.queue, RM_ADMIN_DELETE, NULL), round < 2 ? MANY : 0);
        start = statements();
    }
    (void)fclose(file);
}

RM_TEST(a_purge_frees_the_depth_of_a_limited_queue)
{
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    attributes.max_depth = MANY;
    const char *queue = fx_queue_with(&attributes), *neighbour = fx_queue();
    put_many(queue, NULL);
    fx_put(neighbour, "stays");
    RM_EXPECT_INT(change(queue, RM_ADMIN_DELETE, NULL), MANY);
    RM_EXPECT_INT(fx_depth(neighbour), 1);
    put_many(queue, NULL);
    RM_EXPECT_STATUS(try_send(fx_sender(fx_session(RM_AUTO_ACKNOWLEDGE), queue), "more"), RM_QUEUE_FULL);
}

RM_TEST(a_purge_passes_a_send_that_is_not_committed)
{
    RM_ONLY_IF(fx_database()->server);
    const char *queue = fx_queue();
    SQLHDBC handle;
    rm_session *undecided = session_on_own_handle(&handle);
    fx_put(queue, "before");
    fx_send(fx_sender(undecided, queue), "between");
    fx_put(queue, "after");
    RM_EXPECT_INT(change(queue, RM_ADMIN_DELETE, NULL), 2);
    end_transaction(handle, SQL_COMMIT);
    RM_EXPECT_INT(fx_depth(queue), 1);
}

/* Sends the numbers from @p first up to @p end with keys that need escapes, and gives how many were dropped.
 */
static size_t send_keyed(rm_session *session, const char *queue, int first, int end, int copies)
{
    rm_sender *sender = fx_sender(session, queue);
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    size_t duplicates = 0;
    for (int i = first * copies; i < end * copies; i++) {
        int number = i / copies;
        options.dedup_key = fx_format("\"\\\n?'{é\xf0\x9f\x8d\x8e %d%s", number / 3,
                                      (const char *[]){"k", "K", "k "}[number % 3]);
        send_number(sender, i % copies == 0 ? number : -1, NULL, &options);
    }
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_OK(rm_session_get_duplicates(session, &duplicates));
    return duplicates;
}

RM_TEST(keys_are_checked_together_and_agree_with_those_sent_alone)
{
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    RM_EXPECT_INT(send_keyed(session, queue, 0, 1, 1), 0);
    uint64_t start = statements();
    RM_EXPECT_INT(send_keyed(session, queue, 0, MANY / 2, 1), 1);
    RM_EXPECT_INT(send_keyed(session, queue, 0, MANY, 2), MANY + MANY / 2);
    expect_few_since(start);
    RM_EXPECT_INT(send_keyed(session, queue, MANY - 1, MANY, 1), 1);
    drain_many(queue);
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RM_TEST(an_expired_key_among_many_lets_its_message_in)
{
    const char *queue = fx_queue(), *prefix = fx_default_store()->prefix;
    rm_session *session = fx_session(RM_TRANSACTED);
    RM_EXPECT_INT(send_keyed(session, queue, 0, 10, 1), 0);
    fx_sql(
        NULL,
        "UPDATE %srm_dedup SET expires_at = 1 WHERE queue_id = (SELECT id FROM %srm_queue WHERE name = '%s')",
        prefix, prefix, queue);
    RM_EXPECT_INT(send_keyed(session, queue, 0, 20, 2), 20);
    RM_EXPECT_INT(send_keyed(session, queue, 0, 20, 1), 20);
    RM_EXPECT_INT(fx_depth(queue), 30);
}

static void *send_all_keys(void *queue)
{
    rm_session *session = session_on(fx_connect(fx_url()), RM_TRANSACTED);
    for (int first = 0; first < MANY; first += 20)
        send_keyed(session, queue, first, first + 20, 1);
    return NULL;
}

RM_TEST(rivals_with_the_same_keys_store_each_message_once)
{
    RM_ONLY_IF(fx_database()->server);
    const char *queue = fx_queue();
    pthread_t rival;
    RM_EXPECT_INT(pthread_create(&rival, NULL, send_all_keys, (void *)queue), 0);
    send_all_keys((void *)queue);
    pthread_join(rival, NULL);
    RM_EXPECT_INT(fx_depth(queue), MANY);
}

RM_TEST(groups_get_their_next_heads_together)
{
    enum { GROUPS = MANY / 3 };
    rm_queue_options attributes = RM_QUEUE_OPTIONS_INIT;
    rm_send_options later = RM_SEND_OPTIONS_INIT;
    attributes.grouped = true;
    later.delay_ms = 3600000;
    const char *queue = fx_queue_with(&attributes);
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    uint64_t start = statements();
    for (int i = 0; i < MANY; i++)
        send_number(sender, i, fx_format("g%d", i % GROUPS), NULL);
    send_number(sender, MANY, "g0", &later);
    send_number(sender, MANY + 1, "g0", NULL);
    RM_EXPECT_OK(rm_session_commit(session));
    rm_receiver *receiver = eager_receiver(session, queue, NULL);
    for (int first = 0; first < MANY; first += GROUPS) {
        expect_numbers(receiver, first, first + GROUPS);
        expect_nothing(receiver);
        RM_EXPECT_OK(rm_session_commit(session));
    }
    expect_numbers(receiver, MANY + 1, MANY + 2);
    RM_EXPECT_OK(rm_session_commit(session));
    expect_nothing(receiver);
    expect_few_since(start);
    RM_EXPECT_INT(fx_depth(queue), 1);
    send_number(sender, 0, "g1", NULL);
    RM_EXPECT_OK(rm_session_commit(session));
    expect_numbers(receiver, 0, 1);
}
