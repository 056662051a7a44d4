/* A commit that returned is on disk, one that failed left nothing, and a lost reply is settled. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common.h"
#include "support/proxy.h"

RM_TEST(commits_survive_a_crash_of_the_server)
{
    RM_ONLY_IF(fx_database()->server);
    const char *queue = fx_queue();
    /* A default that would lose the last commits, if the library went along with it. */
    bool weakened = fx_on("postgresql") && !fx_behind_pooler();
    if (weakened)
        fx_sql(NULL, "ALTER ROLE rm_application SET synchronous_commit = off");
    rm_connection *connection = fx_connect(fx_url());
    rm_sender *sender = fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue);
    if (weakened) {
        SQLHDBC handle;
        rm_session *session = session_on(connection, RM_TRANSACTED);
        RM_EXPECT_OK(rm_session_odbc(session, &handle));
        fx_sql(NULL, "ALTER ROLE rm_application RESET synchronous_commit");
        RM_EXPECT_INT(fx_sql_int(handle, "SELECT (current_setting('synchronous_commit') = 'on')::int"), 1);
        RM_EXPECT_OK(rm_session_rollback(session));
    }
    for (int i = 0; i < 50; i++)
        fx_send(sender, fx_format("%d", i));
    fx_server_crash();
    fx_server_restart();
    fx_send(sender, "50");
    expect_numbers(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue), 0, 51);
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RM_TEST(sqlite_flushes_whatever_the_connection_string_says)
{
    RM_ONLY_IF(fx_on("sqlite"));
    const char *journals[] = {"WAL", "DELETE"};
    for (int i = 0; i < 2; i++) {
        const char *path = fx_path(journals[i]);
        SQLHDBC handle =
            fx_odbc_connect(fx_format("Driver=SQLite3;Database=%s;JournalMode=%s", path, journals[i]));
        fx_sql(handle, "CREATE TABLE own (id INTEGER)");
        rm_session *session =
            session_on(fx_connect(fx_format("odbc:Driver=SQLite3;Database=%s;SyncPragma=OFF;NoTXN=1", path)),
                       RM_TRANSACTED);
        RM_EXPECT_OK(rm_session_odbc(session, &handle));
        RM_EXPECT_INT(fx_sql_int(handle, "PRAGMA synchronous"), i == 0 ? 2 : 3);
        RM_EXPECT_INT(
            fx_sql_int(handle, "SELECT journal_mode = lower('%s') FROM pragma_journal_mode", journals[i]), 1);
        RM_EXPECT_OK(rm_session_rollback(session));
    }
}

typedef struct relay {
    fx_proxy *proxy;
    rm_connection *connection;
    rm_session *session;
    rm_receiver *receiver;
    rm_sender *sender;
    const char *input, *output;
} relay;

static relay open_relay(const char *settings)
{
    relay made = {
        .input = fx_queue(), .output = fx_queue(), .proxy = fx_proxy_start(fx_default_store()->port)};
    made.connection = fx_connect(fx_url_with(fx_proxy_url(made.proxy, fx_url()), settings));
    made.session = session_on(made.connection, RM_TRANSACTED);
    made.receiver = fx_receiver(made.session, made.input);
    made.sender = fx_sender(made.session, made.output);
    return made;
}

/* Receives one message, sends one, and commits while the proxy loses one exchange. */
static rm_status relay_one(const relay *through, const char *table, int step, fx_proxy_loss loss,
                           fx_proxy_state then)
{
    fx_send(through->sender, fx_receive_text(through->receiver));
    SQLHDBC handle;
    if (table != NULL) {
        RM_EXPECT_OK(rm_session_odbc(through->session, &handle));
        fx_sql(handle, "INSERT INTO %s SELECT count(*), 'row', 0 FROM %s", table, table);
    }
    fx_proxy_arm(through->proxy, step, loss, then);
    return rm_session_commit(through->session);
}

static void lose_each_exchange_in_turn(const char *table)
{
    relay through = open_relay("doorbell=off");
    int committed = 0, losses = 0;
    for (int loss = FX_LOSE_REQUEST; loss <= FX_LOSE_REPLY; loss++) {
        for (int step = 0, fired = 1; fired; step++) {
            if (fx_depth(through.input) == 0)
                fx_put(through.input, "order");
            rm_status status = relay_one(&through, table, step, (fx_proxy_loss)loss, FX_PROXY_OPEN);
            losses += fired = fx_proxy_disarm(through.proxy);
            /* Only the application's SQL cannot be repeated for it. */
            if (table == NULL || status != RM_UNAVAILABLE)
                RM_EXPECT_OK(status);
            committed += status == RM_OK;
            RM_EXPECT_INT(fx_depth(through.output), committed);
            RM_EXPECT_INT(fx_depth(through.input), status != RM_OK);
            if (table != NULL)
                RM_EXPECT_INT(fx_sql_int(NULL, "SELECT count(*) FROM %s", table), committed);
        }
    }
    RM_EXPECT(losses >= 2);
}

RM_TEST(a_lost_request_or_reply_commits_exactly_once)
{
    RM_ONLY_IF(fx_database()->server);
    lose_each_exchange_in_turn(NULL);
}

RM_TEST(a_lost_request_or_reply_keeps_sql_and_messages_together)
{
    RM_ONLY_IF(fx_database()->server);
    lose_each_exchange_in_turn(fx_table());
}

RM_TEST(a_lost_request_or_reply_adds_to_the_totals_once)
{
    RM_ONLY_IF(fx_database()->server);
    fx_proxy *proxy = fx_proxy_start(fx_default_store()->port);
    const char *url = fx_url_with(fx_proxy_url(proxy, fx_url()), "doorbell=off"),
               *prefix = fx_default_store()->prefix;
    for (int step = 0, fired = 1; fired; step++) {
        const char *queue = fx_queue();
        const char *total = fx_format(
            "SELECT sent FROM %srm_tally t JOIN %srm_queue q ON q.id = t.queue_id WHERE name = '%s'", prefix,
            prefix, queue);
        rm_connection *connection = fx_connect(url);
        fx_send(fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue), "one");
        fx_proxy_arm(proxy, step, FX_LOSE_REPLY, FX_PROXY_OPEN);
        RM_EXPECT_OK(rm_connection_close(connection));
        fired = fx_proxy_disarm(proxy);
        RM_EXPECT_INT(fx_sql_int(NULL, "%s", total), 1);
    }
}

RM_TEST(a_commit_in_doubt_is_settled_by_its_token)
{
    RM_ONLY_IF(fx_database()->server);
    const char *queue = fx_queue();
    fx_proxy *proxy = fx_proxy_start(fx_default_store()->port);
    const char *url = fx_url_with(fx_proxy_url(proxy, fx_url()), "doorbell=off&reconnect_timeout=50ms");
    int stored = 0, doubts[2] = {0, 0};
    for (int loss = FX_LOSE_REQUEST; loss <= FX_LOSE_REPLY; loss++) {
        for (int step = 0, fired = 1; fired; step++) {
            rm_connection *connection = fx_connect(url);
            rm_sender *sender = fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue);
            fx_send(sender, "warms the statements up");
            fx_proxy_arm(proxy, step, (fx_proxy_loss)loss, FX_PROXY_DOWN);
            rm_status status = try_send(sender, "payment");
            fired = fx_proxy_disarm(proxy);
            bool committed = status == RM_OK, again = false;
            if (status == RM_IN_DOUBT) {
                const char *token = fx_format("%s", rm_last_doubt_token());
                RM_EXPECT_CONTAINS(rm_last_error(), token);
                RM_EXPECT_OK(rm_connection_settle(fx_connection(), token, &committed));
                RM_EXPECT_OK(rm_connection_settle(fx_connection(), token, &again));
                RM_EXPECT_INT(again, committed);
                RM_EXPECT_TEXT(fx_rmctl(NULL, "--url", fx_url(), "settle", token, "--json").out,
                               committed ? "{\"committed\":true}\n" : "{\"committed\":false}\n");
                doubts[committed]++;
            } else if (status != RM_UNAVAILABLE) {
                RM_EXPECT_OK(status);
            }
            stored += 1 + committed;
            RM_EXPECT_INT(fx_depth(queue), stored);
            fx_proxy_set(proxy, FX_PROXY_OPEN);
            rm_connection_close(connection);
        }
    }
    RM_EXPECT(doubts[false] > 0 && doubts[true] > 0);
}

RM_TEST(a_token_that_is_not_ours_is_refused)
{
    bool committed;
    RM_EXPECT_ERROR(rm_connection_settle(fx_connection(), "yesterday", &committed), RM_INVALID,
                    "not the token");
    RM_EXPECT_ERROR(rm_connection_settle(fx_connection(), "1-2-3-4", &committed), RM_INVALID,
                    "another store");
}

enum { THREADS = 12, SENDS = 40 };

typedef struct crowd {
    const char *queue, *full_queue;
    atomic_int next;
} crowd;

static void *send_in_crowd(void *context)
{
    crowd *all = context;
    bool refused = all->next++ == 0;
    rm_sender *sender = fx_sender(fx_session(RM_AUTO_ACKNOWLEDGE), refused ? all->full_queue : all->queue);
    for (int i = 0; i < SENDS; i++)
        RM_EXPECT_STATUS(try_send(sender, "x"), refused ? RM_QUEUE_FULL : RM_OK);
    return NULL;
}

RM_TEST(commits_travel_together_and_a_refused_one_fails_alone)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_depth = 1;
    crowd all = {.queue = fx_queue(), .full_queue = fx_queue_with(&options)};
    fx_put(all.full_queue, "fills it");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        RM_EXPECT(pthread_create(&threads[i], NULL, send_in_crowd, &all) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    RM_EXPECT_INT(fx_depth(all.queue), (THREADS - 1) * SENDS);
    RM_EXPECT_INT(fx_depth(all.full_queue), 1);
    rm_statistics statistics = statistics_of(fx_connection());
    RM_EXPECT(!fx_database()->durable || statistics.writes < statistics.commits);
}

static void *send_blocked(void *sender)
{
    RM_EXPECT_OK(try_send(sender, "second"));
    return NULL;
}

RM_TEST(a_commit_that_waits_for_a_lock_does_not_stall_the_others)
{
    RM_ONLY_IF(fx_database()->server);
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_depth = 10;
    const char *counted = fx_queue_with(&options), *other = fx_queue();
    SQLHDBC handle;
    fx_send(fx_sender(session_on_own_handle(&handle), counted), "holds the depth counter");

    rm_connection *connection = fx_connect(fx_url_with(fx_url(), "lock_timeout=50s"));
    rm_sender *blocked = fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), counted);
    rm_sender *unblocked = fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), other);
    uint64_t before = statistics_of(connection).statements;
    pthread_t thread;
    RM_EXPECT(pthread_create(&thread, NULL, send_blocked, blocked) == 0);
    RM_WAIT_UNTIL(statistics_of(connection).statements > before + 2);
    for (int i = 0; i < 20; i++)
        fx_send(unblocked, "passes");
    RM_EXPECT_INT(fx_depth(counted), 0);
    end_transaction(handle, SQL_COMMIT);
    pthread_join(thread, NULL);
    RM_EXPECT_INT(fx_depth(counted), 2);
}

RM_TEST(spent_receipts_and_claims_are_removed)
{
    fx_use_own_store();
    const char *queue = fx_queue(), *prefix = fx_default_store()->prefix;
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    rm_sender *sender = fx_sender(session, queue);
    for (int i = 0; i < 20; i++)
        fx_send(sender, fx_format("%d", i));
    expect_numbers(fx_receiver(session, queue), 0, 20);
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT count(*) FROM %srm_claim", prefix) == 0);
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT count(*) FROM %srm_receipt WHERE serial_no < 20", prefix) == 0);
}

RM_TEST(a_body_over_the_packet_limit_is_refused_before_it_is_sent)
{
    RM_ONLY_IF(fx_on("mysql"));
    const char *queue = fx_queue();
    int64_t limit = fx_sql_int(NULL, "SELECT @@global.max_allowed_packet");
    fx_sql(NULL, "SET GLOBAL max_allowed_packet = 1048576");
    rm_connection *connection = fx_connect(fx_url());
    fx_sql(NULL, "SET GLOBAL max_allowed_packet = %lld", (long long)limit);
    rm_sender *sender = fx_sender(session_on(connection, RM_AUTO_ACKNOWLEDGE), queue);
    char *text = memset(fx_alloc(1048577), 'x', 1048576);
    RM_EXPECT_ERROR(try_send(sender, text), RM_TOO_LARGE, "max_allowed_packet");
    fx_send(sender, text + 8192);
    RM_EXPECT_INT(fx_depth(queue), 1);
}
